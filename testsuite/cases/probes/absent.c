/*
 * Shows probes memory that is not resident, on a fresh page each time.
 * Usage: absent PROBE KIND...    where PROBE is function, return, mark or call.
 * The kinds "uncached" and "swapped" need a RAM disk, and swap.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Further than the kernel maps around a fault. */
#define FAR (256 << 10)
#define PAGE_OUT 21

struct island {
	char before[FAR], text[FAR];
} __attribute__((aligned(64 << 10)));

static const struct island constant = { .text = "constant" };
static struct island variable = { .text = "variable" }, zeroed;
static long page;

__attribute__((noipa)) void look(const char *text)
{
}

__attribute__((noipa)) const char *give(const char *text)
{
	return text;
}

static char *map(int protection, int flags, int file)
{
	char *start = mmap(NULL, 2 * page, protection, flags, file, 0);

	assert(start != MAP_FAILED);
	return start;
}

static char *anonymous(int sharing)
{
	return map(PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1);
}

static int holding(int file, const char *text, long offset)
{
	assert(pwrite(file, text, strlen(text) + 1, offset) > 0 && !fsync(file));
	return file;
}

static char *beside_a_written_page(char *start)
{
	start[0] = 1;
	return start + page;
}

/* The text starts on one page and ends on the next. */
static char *uncached(void)
{
	int disk = holding(open("/dev/ram0", O_RDWR), "uncached", page - 3);
	char *start = map(PROT_READ, MAP_PRIVATE, disk);
	unsigned char is_cached[2];

	assert(!madvise(start, 2 * page, MADV_RANDOM) && !posix_fadvise(disk, 0, 0, POSIX_FADV_DONTNEED));
	assert(!mincore(start, 2 * page, is_cached) && !is_cached[0] && !is_cached[1]);
	return start + page - 3;
}

/* The file under it says something else. */
static char *swapped(void)
{
	char *start = map(PROT_READ | PROT_WRITE, MAP_PRIVATE, holding(memfd_create("", 0), "stale", 0));

	strcpy(start, "swapped");
	assert(!madvise(start, page, PAGE_OUT));
	return start;
}

/* Nothing serves its faults, so whoever takes one waits for ever. */
static char *unserved(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	char *start = anonymous(MAP_PRIVATE);
	struct uffdio_register range = { { (unsigned long)start, page }, UFFDIO_REGISTER_MODE_MISSING };
	int faults = syscall(SYS_userfaultfd, 0);

	assert(!ioctl(faults, UFFDIO_API, &api) && !ioctl(faults, UFFDIO_REGISTER, &range));
	return start;
}

static const char *memory(const char *kind)
{
	char *start;

	if (!strcmp(kind, "constant"))
		return constant.text;
	if (!strcmp(kind, "variable"))
		return beside_a_written_page(variable.before), variable.text;
	if (!strcmp(kind, "bss"))
		return zeroed.text;
	if (!strcmp(kind, "heap"))
		return beside_a_written_page(anonymous(MAP_PRIVATE));
	if (!strcmp(kind, "shared"))
		return anonymous(MAP_SHARED);
	if (!strcmp(kind, "split"))
		return map(PROT_READ, MAP_SHARED, holding(memfd_create("", 0), "split", page - 3)) + page - 3;
	if (!strcmp(kind, "uncached"))
		return uncached();
	if (!strcmp(kind, "swapped"))
		return swapped();
	if (!strcmp(kind, "unserved"))
		return unserved();
	start = map(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (!strcmp(kind, "unmapped"))
		munmap(start, 2 * page);
	else
		assert(!strcmp(kind, "forbidden"));
	return start;
}

int main(int argc, char **argv)
{
	page = sysconf(_SC_PAGESIZE);
	for (int i = 2; i < argc; i++) {
		const char *text = memory(argv[i]);

		if (!strcmp(argv[1], "function"))
			look(text);
		else if (!strcmp(argv[1], "return"))
			give(text);
		else if (!strcmp(argv[1], "mark"))
			STAP_PROBE1(absent, shown, text);
		else
			syscall(SYS_chdir, text);
	}
	return 0;
}
