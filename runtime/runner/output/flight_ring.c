#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner/output/flight_ring.h"
#include "runner/report.h"

#define ADVICE "name another directory in STAPY_RECORDERS"

char flight_name[32];
struct flight_ring *flight_ring;

int open_flight_directory(void)
{
	const char *path = getenv("STAPY_RECORDERS");
	struct stat status;
	char usual[32];
	int directory;

	if (!path || !*path) {
		sprintf(usual, geteuid() || access("/run", W_OK) ? "/tmp/stapy-%u" : "/run/stapy",
			geteuid());
		path = usual;
	}
	mkdir(path, 0700);
	directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (directory < 0 || fstat(directory, &status))
		die("cannot keep flight recorders in %s: %m; " ADVICE, path);
	if (status.st_uid != geteuid() || status.st_mode & 0077)
		die("%s is not this user's alone; give it mode 700, or " ADVICE, path);
	return directory;
}

/* An earlier process with our ID may have left what it caught. */
static int create_named(int directory, char *name)
{
	int length = sprintf(name, FLIGHT_PREFIX "%d", getpid()), file;

	for (int tries = 1; ; tries++) {
		file = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (file >= 0 || errno != EEXIST)
			return file;
		sprintf(name + length, "_%d", tries);
	}
}

void create_flight_ring(long megabytes)
{
	struct flock whole = { .l_type = F_WRLCK };
	int directory = open_flight_directory(), file;
	char name[sizeof(flight_name)];
	struct flight_ring *ring;
	u32 capacity = 1 << 20;

	while (capacity >> 20 < (u32)megabytes)
		capacity *= 2;
	file = create_named(directory, name);
	if (file < 0)
		die("cannot make a flight recorder's file: %m; " ADVICE);
	if (fcntl(file, F_SETLK, &whole) ||
	    (errno = posix_fallocate(file, 0, sizeof(*ring) + capacity)) ||
	    (ring = mmap(NULL, sizeof(*ring) + capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file,
			 0)) == MAP_FAILED) {
		int error = errno;

		unlinkat(directory, name, 0);
		die("cannot keep %u MB of output: %s; lower -s, or " ADVICE, capacity >> 20,
		    strerror(error));
	}
	close(directory);
	*ring = (struct flight_ring){ FLIGHT_MAGIC, capacity, .status = STILL_RUNNING };
	flight_ring = ring;
	strcpy(flight_name, name);
}

void add_to_flight_ring(const char *bytes, u32 size)
{
	struct flight_ring *ring = flight_ring;
	u32 start = ring->written & (ring->capacity - 1), end = ring->written + size;
	u32 first = size < ring->capacity - start ? size : ring->capacity - start;

	__atomic_store_n(&ring->claimed, end, __ATOMIC_RELAXED);
	if (end > ring->capacity)
		__atomic_store_n(&ring->has_wrapped, true, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(ring->data + start, bytes, first);
	memcpy(ring->data, bytes + first, size - first);
	__atomic_store_n(&ring->written, end, __ATOMIC_RELEASE);
}

void end_flight_ring(int status)
{
	if (flight_ring)
		__atomic_store_n(&flight_ring->status, status, __ATOMIC_RELEASE);
}
