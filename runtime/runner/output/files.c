#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "runner/main_thread_calls.h"
#include "runner/output/files.h"
#include "runner/report.h"
#include "runner/files/run_inputs.h"

#define SYNC_INTERVAL_SECONDS 1

char file_name[PATH_MAX + 16];

static const char *pattern;
static bool is_numbered, is_private, is_durable, is_regular;
static unsigned long number, kept_count;
static time_t *births;	/* of the kept files, by number modulo their count */
static atomic_int descriptor = -1;
static atomic_bool is_dirty;

static bool name_file(unsigned long which, time_t birth)
{
	struct tm local = { 0 };
	size_t length;

	localtime_r(&birth, &local);
	length = strftime(file_name, PATH_MAX, pattern, &local);
	if (!length) {
		snprintf(file_name, PATH_MAX, "%s", pattern);
		errno = *pattern ? ENAMETOOLONG : ENOENT;
	} else if (which || is_numbered) {
		sprintf(file_name + length, ".%lu", which);
	}
	return length;
}

static bool is_special(const char *path, int flags)
{
	struct stat status;

	return !fstatat(AT_FDCWD, path, &status, flags) && !S_ISREG(status.st_mode);
}

static bool names_own_descriptor(const char *path)
{
	return !strncmp(path, "/dev/std", strlen("/dev/std")) ||
	       !strncmp(path, "/dev/fd/", strlen("/dev/fd/"));
}

/* Not a link, a pipe or a file that someone else has left under the name. */
static int open_special(void)
{
	struct stat status;
	int opened;

	if (names_own_descriptor(file_name))
		return open(file_name, O_WRONLY | O_TRUNC | O_CLOEXEC);
	opened = open(file_name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	if (opened < 0 || (!fstat(opened, &status) && !S_ISREG(status.st_mode) &&
			   (!status.st_uid || status.st_uid == geteuid())))
		return opened;
	close(opened);
	errno = EPERM;
	return -1;
}

static int create_file(void)
{
	if (!is_private)
		return open(file_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (!number && !is_numbered && is_special(file_name, AT_SYMLINK_NOFOLLOW))
		return open_special();
	unlink(file_name);
	return open(file_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void sync_directory(void)
{
	char path[sizeof(file_name)];
	int directory = open(dirname(strcpy(path, file_name)), O_RDONLY | O_CLOEXEC);

	if (directory >= 0) {
		fsync(directory);
		close(directory);
	}
}

static void drop_oldest_file(time_t now)
{
	if (!kept_count)
		return;
	if (number >= kept_count && name_file(number - kept_count, births[number % kept_count]) &&
	    !is_input(file_name))
		unlink(file_name);
	births[number % kept_count] = now;
}

static int open_file(void)
{
	time_t now = time(NULL);

	drop_oldest_file(now);
	while (name_file(number, now) && is_input(file_name)) {
		number++;
		drop_oldest_file(now);
	}
	descriptor = name_file(number, now) ? create_file() : -1;
	if (descriptor >= 0 && is_durable)
		sync_directory();
	return descriptor;
}

/* On a thread of its own, since records would be dropped while a slow card is written. */
static void *keep_syncing(void *nothing)
{
	for (;;) {
		sleep(SYNC_INTERVAL_SECONDS);
		if (atomic_exchange(&is_dirty, false))
			fdatasync(descriptor);
	}
	return nothing;
}

void refuse_to_replace_input(const struct options *options)
{
	pattern = options->recording ?: options->output;
	if (pattern && !options->file_megabytes && name_file(0, time(NULL)) && is_input(file_name))
		die("writing %s would replace an input of this run; give %s another file", file_name,
		    options->recording ? "--record" : "-o");
}

int open_first_file(const struct options *options)
{
	pattern = options->recording ?: options->output;
	is_regular = name_file(0, time(NULL)) && !is_special(file_name, 0) &&
		     !names_own_descriptor(file_name);
	is_durable = is_regular && (options->recording || options->detaches);
	is_private = options->recording || options->detaches || options->file_megabytes;
	is_numbered = is_regular && options->file_megabytes;
	kept_count = is_numbered ? options->file_count : 0;
	births = grow(NULL, kept_count * sizeof(*births));
	if (is_durable)
		start_thread(keep_syncing, NULL);
	return open_file();
}

int open_next_file(void)
{
	sync_file();
	close(descriptor);
	number++;
	return open_file();
}

bool can_switch_files(void)
{
	return is_regular;
}

void note_writing(void)
{
	is_dirty = true;
}

void sync_file(void)
{
	if (is_durable)
		fdatasync(descriptor);
}
