#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "bpf/stacks/stack_tables.h"
#include "core/stacks/unloaded_code.h"
#include "loader/attach/attach.h"
#include "loader/kernel/exception_indexes.h"
#include "loader/user/file_probes.h"
#include "loader/kernel/kernel_memory.h"
#include "loader/kernel/kernel_symbols.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/kernel/stack_tables.h"
#include "runner/report.h"

#define MOST_TRACED_ARGUMENTS 12
/* The interpreter has an entry for each size of a program's stack. */
#define STACK_STEP 32
#define LARGEST_STACK 512

static const char *const trampoline_names[SP_TRAMPOLINES] = { SP_TRAMPOLINE_NAMES };

static char *tables;
static size_t used;
static u32 user_images;

#define header ((struct sp_bpf_tables *)tables)

static u32 add(const void *data, size_t size)
{
	size_t at = used, padded = (size + 7) & ~7UL;

	tables = grow(tables, at + padded + SP_TABLE_PAGE_SIZE);
	memset(tables + at, 0, padded + SP_TABLE_PAGE_SIZE);
	if (data)
		memcpy(tables + at, data, size);
	used += padded;
	return at;
}

#define ADD(image, table, count) add((image)->table, (image)->count * sizeof(*(image)->table))

/* Returns the offset of the first. The kernel's images share their names. */
static u32 add_images(const struct sp_image *images, u32 count)
{
	u32 first = add(NULL, count * sizeof(struct sp_bpf_image)), names = 0;

	for (const struct sp_image *image = images; image < images + count; image++) {
		const char *slash = strrchr(image->path, '/');
		u32 path = add(image->path, strlen(image->path) + 1);
		struct sp_bpf_image copy;

		if (image == images || image->symbol_names != image[-1].symbol_names)
			names = ADD(image, symbol_names, symbol_names_size);
		copy = (struct sp_bpf_image){
			image->base, image->size, path, path + (slash ? slash + 1 - image->path : 0),
			image->segment_count, ADD(image, segments, segment_count),
			image->row_count, ADD(image, row_starts, row_count),
			ADD(image, row_rules, row_count), ADD(image, rules, rule_count),
			image->symbol_count, ADD(image, symbol_starts, symbol_count),
			ADD(image, symbols, symbol_count), names,
			image->line_count, ADD(image, line_starts, line_count),
			ADD(image, lines, line_count), ADD(image, file_names, file_names_size),
		};
		memcpy(tables + first + (image - images) * sizeof(copy), &copy, sizeof(copy));
	}
	return first;
}

/* Of the functions that are named PREFIX and a multiple of `step`. They are close together, in no order. */
static struct sp_bpf_range range_of(const char *prefix, u32 step, u32 last)
{
	u64 start = 0, end = 0;

	for (u32 number = step; number <= last; number += step) {
		char name[32];
		u64 address;
		u32 size;

		snprintf(name, sizeof(name), "%s%u", prefix, number);
		address = kernel_symbol(name, &size);
		if (!address)
			continue;
		if (!end || address < start)
			start = address;
		if (address + size > end)
			end = address + size;
	}
	return (struct sp_bpf_range){ start, end - start };
}

static void reserve_exception_indexes(void)
{
	u32 most = most_exception_indexes(), first;

	if (!most)
		return;
	first = add(NULL, most * sizeof(struct sp_bpf_index));
	header->indexes = first;
	header->interpreter = range_of("__bpf_prog_run", STACK_STEP, LARGEST_STACK);
}

static void add_kernel(void)
{
	struct kernel_images images = kernel_images();
	u32 first = add_images(images.items, images.count), size;

	header->kernel_images = first;
	header->kernel_image_count = images.count;
	header->tracer = range_of("bpf_trace_run", 1, MOST_TRACED_ARGUMENTS);
	reserve_exception_indexes();
	for (u32 i = 0; i < SP_TRAMPOLINES; i++)
		header->trampolines[i] = kernel_symbol(trampoline_names[i], &size);
}

void size_stack_tables(void)
{
	unsigned long near_top = (unsigned long)__builtin_frame_address(0);

	add(NULL, sizeof(*header));
	header->most_frames = sp_limits.maxbacktrace;
	/* A 32-bit runner cannot see how wide addresses are. It is 48 bits on most kernels. */
	header->address_mask = sizeof(long) == 8 ? ~0UL >> __builtin_clzl(near_top) : (1ULL << 48) - 1;
	if (sp_loader.names_kernel)
		add_kernel();
	if (find_map("sp_identities"))
		user_images = add_images(sp_images, sp_image_count);
	resize_map("sp_tables", used / SP_TABLE_PAGE_SIZE + 1);
}

static void identify(const void *address, u32 number, bool is_attached)
{
	u64 identity = identity_of_mapping(address);
	u32 image = user_images + number * sizeof(struct sp_bpf_image);
	int map = map_named("sp_identities");

	if (!is_attached)
		bpf_map_delete_elem(map, &identity);
	else if (!identity || bpf_map_update_elem(map, &identity, &image, BPF_ANY))
		die("cannot tell the kernel's record of %s, so BPF cannot unwind or name it; "
		    "use --runtime=kernel", sp_images[number].path);
}

/* Only a mapping shows which inode is behind a file of an overlay. The descriptor keeps that inode. */
static void update_image(u32 file, int descriptor, bool is_attached)
{
	void *address = file + 1 < sp_image_count ?
				mmap(NULL, page_size(), PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;

	if (address == MAP_FAILED)
		return;
	identify(address, file, is_attached);
	munmap(address, page_size());
}

static void identify_images(void)
{
	keep_table_of_files(update_image);
	if (sp_vdso_image() && getauxval(AT_SYSINFO_EHDR))
		identify((void *)getauxval(AT_SYSINFO_EHDR), sp_image_count - 1, true);
}

static bool arm(void)
{
	if (header->indexes)
		header->index_count = find_exception_indexes((void *)(tables + header->indexes));
	for (u32 page = 0; page * SP_TABLE_PAGE_SIZE < used; page++)
		write_entry(map_named("sp_tables"), page, tables + page * SP_TABLE_PAGE_SIZE);
	tables = grow(tables, SP_TABLE_PAGE_SIZE);
	if (user_images)
		identify_images();
	return true;
}

void take_seen_code(void)
{
	struct sp_bpf_code code, *last = NULL;
	u32 changes;

	if (!tables || !find_map("sp_seen_code"))
		return;
	changes = header->seen_code_changes;
	read_entry(map_named("sp_tables"), 0, tables);
	if (header->seen_code_changes == changes)
		return;
	/* Unknown code everywhere makes every address ambiguous. */
	if (header->seen_code_is_full)
		sp_remember_code(&(struct sp_code){ .end = ~0UL });
	for (; !bpf_map_get_next_key(map_named("sp_seen_code"), last, &code); last = &code) {
		u32 number = (code.image - user_images) / sizeof(struct sp_bpf_image);

		sp_remember_code(&(struct sp_code){
			code.start, code.end, code.image ? &sp_images[number] : NULL, .bias = code.bias });
	}
}

const struct sp_family sp_stack_tables_family = { .arm = arm, .disarm = leave_attached };
