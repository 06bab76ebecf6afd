/* Preloaded, so that a workload takes the same path on each run: no time passes, and no chance. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NOW 1700000000

int clock_gettime(clockid_t clock, struct timespec *now)
{
	(void)clock;
	*now = (struct timespec){ .tv_sec = NOW };
	return 0;
}

int gettimeofday(struct timeval *now, void *zone)
{
	(void)zone;
	*now = (struct timeval){ .tv_sec = NOW };
	return 0;
}

time_t time(time_t *now)
{
	return now ? *now = NOW : NOW;
}

int poll(struct pollfd *files, nfds_t count, int timeout)
{
	return ppoll(files, count, timeout ? NULL : &(struct timespec){ 0 }, NULL);
}

ssize_t getrandom(void *bytes, size_t size, unsigned int flags)
{
	(void)flags;
	memset(bytes, 7, size);
	return size;
}

/* It reads /proc/self/maps, which qemu-user makes up even where there is no /proc. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
	(void)thread;
	(void)attributes;
	return ENOENT;
}

/* Python hashes its objects' addresses, so its arenas must be in the same place each time. */
void *mmap64(void *place, size_t size, int protection, int flags, int file, off64_t offset)
{
	static size_t next = sizeof(next) == 8 ? 1ull << 36 : 3ul << 29;

	if (!place)
		place = (void *)__atomic_fetch_add(&next, (size | 0xfffff) + 1, __ATOMIC_RELAXED);
#ifdef SYS_mmap2
	return (void *)syscall(SYS_mmap2, place, size, protection, flags, file, (long)(offset >> 12));
#else
	return (void *)syscall(SYS_mmap, place, size, protection, flags, file, offset);
#endif
}

#ifdef __arm__
/* Python compares this as a number, by another path if it is as small as it is under qemu-user. */
pthread_t pthread_self(void)
{
	static pthread_t (*real)(void);

	if (!strncmp(program_invocation_short_name, "python", 6))
		return 0x7fff0000;
	return (real = real ?: dlsym(RTLD_NEXT, "pthread_self"))();
}
#endif

extern unsigned long __getauxval(unsigned long type);

/* qemu-user does not give this one. */
unsigned long getauxval(unsigned long type)
{
	return type == AT_MINSIGSTKSZ ? 0 : __getauxval(type);
}

/* What a file system says of a file must not decide whether Python has to allocate a number. */
static int make_large(struct stat64 *status, int result)
{
	status->st_dev += 1000;
	status->st_ino = status->st_ino % (1 << 29) + 1000;
	status->st_atim = status->st_ctim = status->st_mtim = (struct timespec){ status->st_mtime, 0 };
	if (!result && S_ISDIR(status->st_mode))
		status->st_size = 4096;
	return result;
}

int stat64(const char *path, struct stat64 *status)
{
	return make_large(status, fstatat64(AT_FDCWD, path, status, 0));
}

int fstat64(int file, struct stat64 *status)
{
	return make_large(status, fstatat64(file, "", status, AT_EMPTY_PATH));
}
