#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner/output/flight_commands.h"
#include "runner/output/flight_ring.h"
#include "runner/report.h"

#define POLL_INTERVAL_US 50000

struct reader {
	const char *name;
	int file;
	const struct flight_ring *ring;
	char *copy;
	u32 position;
	bool is_within_line;	/* whose beginning is lost */
};

static bool open_ring(struct reader *reader, int directory, const char *name)
{
	const struct flight_ring *ring;
	struct stat status;

	*reader = (struct reader){ .name = name, .file = -1 };
	if (strncmp(name, FLIGHT_PREFIX, strlen(FLIGHT_PREFIX)) || strchr(name, '/'))
		return false;
	reader->file = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (reader->file < 0 || fstat(reader->file, &status) || status.st_size <= (off_t)sizeof(*ring))
		return false;
	ring = reader->ring = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, reader->file, 0);
	return ring != MAP_FAILED && ring->magic == FLIGHT_MAGIC &&
	       (off_t)(sizeof(*ring) + ring->capacity) == status.st_size;
}

/* Its ID is left in `process`: 0 if it is in another namespace. */
static bool is_running(const struct reader *reader, pid_t *process)
{
	struct flock whole = { .l_type = F_RDLCK };
	bool is_locked = !fcntl(reader->file, F_GETLK, &whole) && whole.l_type != F_UNLCK;

	*process = whole.l_pid;
	return is_locked;
}

static void print_copy(struct reader *reader, const char *text, const char *end)
{
	if (reader->is_within_line) {
		const char *newline = memchr(text, '\n', end - text);

		text = newline ? newline + 1 : text;
		reader->is_within_line = text == end && !newline;
	}
	if (fwrite(text, 1, end - text, stdout) != (size_t)(end - text) || fflush(stdout))
		die("cannot write to standard output: %m; the recorder's output is still kept");
}

/* Returns how many of the bytes since the last call were overwritten. */
static u32 print_new(struct reader *reader)
{
	const struct flight_ring *ring = reader->ring;
	u32 end = __atomic_load_n(&ring->written, __ATOMIC_ACQUIRE), capacity = ring->capacity;
	u32 wanted = end - reader->position, size = wanted < capacity ? wanted : capacity;
	u32 start = (end - size) & (capacity - 1);
	u32 first = size < capacity - start ? size : capacity - start, newer, intact;

	memcpy(reader->copy, ring->data + start, first);
	memcpy(reader->copy + first, ring->data, size - first);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	newer = __atomic_load_n(&ring->claimed, __ATOMIC_RELAXED) - end;
	intact = newer >= capacity ? 0 : size < capacity - newer ? size : capacity - newer;

	reader->is_within_line |= intact < wanted;
	reader->position = end;
	print_copy(reader, reader->copy + size - intact, reader->copy + size);
	return wanted - intact;
}

static void print_kept(struct reader *reader)
{
	const struct flight_ring *ring = reader->ring;
	u32 end = __atomic_load_n(&ring->written, __ATOMIC_ACQUIRE);

	reader->copy = grow(NULL, ring->capacity);
	reader->is_within_line = __atomic_load_n(&ring->has_wrapped, __ATOMIC_RELAXED);
	reader->position = reader->is_within_line ? end - ring->capacity : 0;
	print_new(reader);
}

static void follow(struct reader *reader)
{
	pid_t process;
	bool goes_on;

	do {
		goes_on = is_running(reader, &process);
		if (print_new(reader))
			report_warning("output was overwritten before it could be shown; "
				       "start the recorder with a larger -s");
	} while (goes_on && !usleep(POLL_INTERVAL_US));
}

static void stop(const struct reader *reader)
{
	pid_t process;

	if (is_running(reader, &process) && (process <= 0 || (kill(process, SIGTERM) && errno != ESRCH)))
		die("cannot stop %s from here; try where it was started", reader->name);
	while (is_running(reader, &process))
		usleep(POLL_INTERVAL_US);
}

static int status_of(const struct reader *reader)
{
	pid_t process;

	if (is_running(reader, &process))
		return EXIT_SUCCESS;
	if (reader->ring->status != STILL_RUNNING)
		return reader->ring->status;
	report_warning("%s was killed, so its end probes did not run", reader->name);
	return EXIT_FAILURE;
}

static int list_recorders(int directory)
{
	DIR *listing = fdopendir(directory);
	struct dirent *found;

	while (listing && (found = readdir(listing))) {
		struct reader reader;
		pid_t process;

		if (open_ring(&reader, directory, found->d_name)) {
			const char *state = is_running(&reader, &process) ? "running" :
					    reader.ring->status == STILL_RUNNING ? "killed" :
					    reader.ring->status ? "failed" : "ended";

			printf("%s %s\n", reader.name, state);
			munmap((void *)reader.ring, sizeof(*reader.ring) + reader.ring->capacity);
		}
		close(reader.file);
	}
	return EXIT_SUCCESS;
}

int run_flight_command(const struct options *options)
{
	int directory = open_flight_directory();
	struct reader reader;

	if (options->flight_command == LIST_RECORDERS)
		return list_recorders(directory);
	if (!open_ring(&reader, directory, options->recorder))
		die("there is no flight recorder '%s'; --recorders lists them, and one that writes "
		    "files is stopped with kill", options->recorder);
	if (options->flight_command == STOP_RECORDER)
		stop(&reader);
	print_kept(&reader);
	if (options->flight_command == ATTACH_TO_RECORDER)
		follow(&reader);
	if (options->flight_command == STOP_RECORDER)
		unlinkat(directory, reader.name, 0);
	free(reader.copy);
	return status_of(&reader);
}

void hand_over_flight_ring(void)
{
	struct reader reader = { .ring = flight_ring };

	unlinkat(open_flight_directory(), flight_name, 0);
	print_kept(&reader);
	free(reader.copy);
}
