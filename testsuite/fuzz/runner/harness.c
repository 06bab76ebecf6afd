/*
 * The linker sends the runner's calls of each function NAME that has a __wrap_NAME here to that
 * instead, and state.ld gathers the runner's variables in pages of their own.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "runner/output/output.h"
#include "runner/report.h"

#define MOST_BLOCKS (1 << 17)

extern char runner_state_start[], runner_state_end[];
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);

static jmp_buf way_out;
static bool is_running;
static void *blocks[MOST_BLOCKS];
static size_t block_count;

static void forget(void *memory)
{
	for (size_t i = block_count; memory && i--;) {
		if (blocks[i] == memory) {
			blocks[i] = blocks[--block_count];
			return;
		}
	}
}

void *__wrap_realloc(void *memory, size_t size)
{
	forget(memory);
	memory = __real_realloc(memory, size);
	if (is_running)
		blocks[block_count++] = memory;
	return memory;
}

void __wrap_free(void *memory)
{
	forget(memory);
	__real_free(memory);
}

_Noreturn void __real_exit(int status);

_Noreturn void __wrap_exit(int status)
{
	if (is_running)
		longjmp(way_out, 1);
	__real_exit(status);
}

/* No input may start a program, or reach another process. */
static int refuse(void)
{
	errno = EPERM;
	return -1;
}

int __wrap_fork(void) __attribute__((alias("refuse")));
int __wrap_fexecve(void) __attribute__((alias("refuse")));
int __wrap_kill(void) __attribute__((alias("refuse")));

/* The real one remembers in memory of the C library's. */
bool __wrap_is_new_warning(const char *text)
{
	return strlen(text) % 2;
}

const char *file_holding(struct bytes content)
{
	static char path[32];
	int file = memfd_create("input", 0);

	if (write(file, content.data, content.size) != (ssize_t)content.size)
		abort();
	sprintf(path, "/proc/self/fd/%d", file);
	return path;
}

void open_some_output(u8 variant)
{
	open_output(&(struct options){
		.writes_json = variant % 3 == 1,
		.recording = variant % 3 == 2 ? "/dev/null" : NULL,
	});
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	int first_descriptor;

	if (!size)
		return 0;
	first_descriptor = dup(STDOUT_FILENO);
	is_running = true;
	if (!setjmp(way_out))
		fuzz(data[0], (struct bytes){ memcpy(grow(NULL, size - 1), data + 1, size - 1), size - 1 });
	is_running = false;

	while (block_count)
		__real_free(blocks[--block_count]);
	closefrom(first_descriptor);
	/* The pages go back to what the executable's file has. */
	if (madvise(runner_state_start, runner_state_end - runner_state_start, MADV_DONTNEED))
		abort();
	return 0;
}
