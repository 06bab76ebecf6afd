/* Threads that unmap a page before each call, while another keeps changing the process's mappings. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define THREADS 3
#define CALLS 3000

static _Atomic int finished;

__attribute__((noipa)) void look(const char *from_file, const char *written)
{
}

static void *call(void *unused)
{
	long page = sysconf(_SC_PAGESIZE);
	int file = memfd_create("", 0);
	char *pages;

	assert(write(file, "file", 5) == 5 && !ftruncate(file, 2 * page));
	pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
	strcpy(pages + page, "written");
	for (int i = 0; i < CALLS; i++) {
		madvise(pages, page, MADV_DONTNEED);
		look(pages, pages + page);
	}
	finished++;
	return NULL;
}

int main(void)
{
	void *maps[64] = { 0 };
	pthread_t thread;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, call, NULL);
	for (unsigned i = 0; finished < THREADS; i += 7) {
		if (maps[i % 64])
			munmap(maps[i % 64], 1);
		maps[i % 64] = mmap(NULL, 1, i % 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	}
	return 0;
}
