#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/kernel/kernel_image.h"
#include "loader/kernel/linear_map.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/words.h"

#define KCORE_HEAD_SIZE (64 << 10)
#define NOT_PHYSICAL (~0ULL)
/* More bits change the form of the page tables. */
#define MOST_ADDRESS_BITS 48

/* On ARMv7 the image is in the linear map, which ends at a hole before the vmalloc area. */
#define ARM_MAP_ALIGNMENT (2ULL << 20)
#define ARM_VMALLOC_END 0xff800000ULL

static void set_words(u64 start, u64 physical, u64 size)
{
	write_word(SP_WORD_LINEAR_START, start);
	write_word(SP_WORD_LINEAR_PHYSICAL, physical);
	write_word(SP_WORD_LINEAR_SIZE, size);
}

/* The number that `format` finds in the first line that has `label`, or 0. */
static u64 number_in(const char *path, const char *label, const char *format)
{
	FILE *file = fopen(path, "re");
	unsigned long long number = 0;
	char line[256];

	while (file && fgets(line, sizeof(line), file))
		if (strstr(line, label) && sscanf(line, format, &number) == 1)
			break;
	if (file)
		fclose(file);
	return number;
}

static void describe_arm(void)
{
	u64 text = symbol_address(TEXT_SYMBOL, NULL);
	u64 memory = number_in("/proc/iomem", ": System RAM", "%llx");
	u64 code = number_in("/proc/iomem", ": Kernel code", "%llx");
	u64 vmalloc = number_in("/proc/meminfo", "VmallocTotal:", "%*s %llu") << 10;
	u64 start = ((text - code) & -ARM_MAP_ALIGNMENT) + memory, end = ARM_VMALLOC_END - vmalloc;

	if (text && code && vmalloc && start <= text && text < end)
		set_words(start, memory, end - start);
}

static u64 noted_number(const char *head, size_t size, const char *key)
{
	const char *found = memmem(head, size, key, strlen(key));

	return found ? strtoull(found + strlen(key), NULL, 0) : 0;
}

/* The headers of /proc/kcore give both addresses of each stretch of memory, and of the image. */
static void describe_arm64(void)
{
	static union {
		Elf64_Ehdr header;
		char bytes[KCORE_HEAD_SIZE];
	} head;
	int file = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	const Elf64_Phdr *segments, *largest = NULL;
	u64 size, unused_bits, bits, lowest = NOT_PHYSICAL, end = 0;

	if (file < 0)
		return;
	size = read(file, head.bytes, sizeof(head) - 1) == sizeof(head) - 1 ? sizeof(head) : 0;
	close(file);
	if (!size || head.header.e_phoff + head.header.e_phnum * sizeof(*segments) > size)
		return;

	segments = (const void *)(head.bytes + head.header.e_phoff);
	for (const Elf64_Phdr *each = segments; each < segments + head.header.e_phnum; each++) {
		if (each->p_type != PT_LOAD || each->p_paddr == NOT_PHYSICAL)
			continue;
		if (!largest || each->p_memsz > largest->p_memsz)
			largest = each;
		if (each->p_paddr < lowest)
			lowest = each->p_paddr;
		if (each->p_paddr + each->p_memsz > end)
			end = each->p_paddr + each->p_memsz;
	}
	unused_bits = noted_number(head.bytes, size, "NUMBER(TCR_EL1_T1SZ)=");
	bits = unused_bits ? 64 - unused_bits : noted_number(head.bytes, size, "NUMBER(VA_BITS)=");
	if (!largest || bits > MOST_ADDRESS_BITS)
		return;
	write_word(SP_WORD_ADDRESS_BITS, bits);
	set_words(largest->p_vaddr - (largest->p_paddr - lowest), lowest, end - lowest);
}

void describe_linear_map(void)
{
	write_word(SP_WORD_PAGE_BITS, __builtin_ctzl(page_size()));
	if (sp_loader.word_size == 4)
		describe_arm();
	else
		describe_arm64();
}
