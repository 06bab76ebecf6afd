/* Changes its mappings, and after each change says how many bytes of files and vdso it has. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

int own = 5;
static long page;
static char *program;
static pthread_barrier_t finished;

__attribute__((noipa)) void checked(const char *step, long bytes, char *area, long page_size)
{
	asm volatile("" : : : "memory");
}

static void check(const char *step, char *area)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end, inode;
	char line[512];
	long bytes = 0;

	while (fgets(line, sizeof(line), maps))
		if (sscanf(line, "%lx-%lx %*s %*s %*s %lu", &start, &end, &inode) == 3 &&
		    !strstr(line, "stapy-slots") &&
		    (inode || strstr(line, "[vdso]") || strstr(line, "/SYSV")))
			bytes += end - start;
	fclose(maps);
	checked(strcpy(line, step), bytes, area, page);
}

static void change_mappings(void)
{
	int file = open("/tmp/mapped", O_RDWR | O_CREAT, 0600);
	char *area = mmap(NULL, 12 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check("anonymous", area);
	mmap(area, 6 * page - 1, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, page);
	check("mmap", area);
	munmap(area + 2 * page, page);
	check("partial munmap", area);
	mprotect(area + 4 * page, page, PROT_NONE);
	check("mprotect", area);
	mremap(area, 2 * page, 3 * page, MREMAP_MAYMOVE | MREMAP_FIXED, area + 8 * page);
	check("mremap", area);
	mmap(area + 3 * page, page, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0);
	check("replaced", area);
	mmap(area + 4 * page, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0);
	munmap(area + 1, 12 * page);
	check("failures", area);
	if (!fork()) {
		check("fork", area);
		execl(program, program, "exec", NULL);
	}
	wait(NULL);
	munmap(area, 12 * page);
	check("munmap", area);
}

static void share_memory(void)
{
	int segment = shmget(IPC_PRIVATE, 3 * page, 0600);
	char *shared = shmat(segment, NULL, 0);

	shmctl(segment, IPC_RMID, NULL);
	check(shared == (void *)-1 ? "no shmat" : "shmat", NULL);
	mprotect(shared + page, page, PROT_READ);
	shmdt(shared);
	check("shmdt", NULL);
}

/* The second time, the library lands elsewhere, and the file is there as plain data too. */
static void load_twice(const char *path)
{
	for (int round = 1; round <= 2; round++) {
		void *library = dlopen(path, RTLD_NOW);

		((int (*)(int))dlsym(library, "sell"))(round);
		own += round;
		check("loaded", NULL);
		dlclose(library);
		check("unloaded", NULL);
		mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0);
	}
}

/* Keeps the kernel splitting, merging and rebalancing. */
static void *churn(void *seed)
{
	enum { PAGES = 1024 };
	char *area = mmap(NULL, PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; i < 1000; i++) {
		char *at = area + rand_r(seed) % (PAGES - 4) * page;

		if (i % 3)
			mprotect(at, page, i % 2 ? PROT_READ : PROT_WRITE);
		else
			mmap(at, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	}
	return NULL;
}

/* A thread that exits has no mappings for its last moments. */
static void *churn_and_stay(void *seed)
{
	churn(seed);
	pthread_barrier_wait(&finished);
	pause();
	return NULL;
}

static void churn_in_threads(const char *path)
{
	unsigned int seeds[] = { 1, 2 };
	pthread_t other;

	((int (*)(int))dlsym(dlopen(path, RTLD_NOW), "sell"))(1);
	check("start", NULL);
	pthread_barrier_init(&finished, NULL, 2);
	pthread_create(&other, NULL, churn_and_stay, &seeds[0]);
	churn(&seeds[1]);
	pthread_barrier_wait(&finished);
	check("stop", NULL);
}

int main(int argc, char **argv)
{
	page = sysconf(_SC_PAGESIZE);
	program = argv[0];
	if (!strcmp(argv[1], "change"))
		change_mappings();
	else if (!strcmp(argv[1], "share"))
		share_memory();
	else if (!strcmp(argv[1], "load"))
		load_twice(argv[2]);
	else if (!strcmp(argv[1], "churn"))
		churn_in_threads(argv[2]);
	else
		check(argv[1], NULL);
}
