/* BPF cannot make files in /proc, so the script's own are FIFOs in /var/tmp/systemtap-USER/NAME. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/request.h"
#include "runner/main_thread_calls.h"
#include "runner/leftovers.h"
#include "runner/owned_directory.h"
#include "runner/report.h"

#define SPARE_NAME ".stapy-next"

struct request {
	const struct sp_file *file;
	struct sp_request_text value;
};

static char directory_path[PATH_MAX];
static int directory;

/* Anyone can make things in /var/tmp, so one that is there already must be this user's alone. */
static int open_own_directory(int parent, const char *path)
{
	struct stat status;
	int opened;

	mkdirat(parent, path, 0755);
	opened = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (opened < 0 || fstat(opened, &status))
		die("cannot make the directory %s for procfs probes: %m; use --runtime=kernel", path);
	if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
		die("others can write to %s, so it is no place for procfs probes; remove it", path);
	return opened;
}

static void claim_directory(void)
{
	int length = sprintf(directory_path, "%s", fifo_parent());

	mkdir("/var", 0755);
	if (!mkdir("/var/tmp", 0))
		chmod("/var/tmp", 01777);
	close(open_own_directory(AT_FDCWD, directory_path));
	length += sprintf(directory_path + length, "/%.*s", NAME_MAX, program_invocation_short_name);
	directory = open_own_directory(AT_FDCWD, directory_path);
	/* If the same script is running already, a second module would be renamed like this too. */
	for (int number = getpid(); !own_directory(directory); number++) {
		close(directory);
		sprintf(directory_path + length, "_%d", number);
		directory = open_own_directory(AT_FDCWD, directory_path);
	}
}

static void make_fifo(const struct sp_file *file)
{
	unlinkat(directory, SPARE_NAME, 0);
	if (mkfifoat(directory, SPARE_NAME, 0) || fchmodat(directory, SPARE_NAME, file->mode, 0) ||
	    renameat(directory, SPARE_NAME, directory, file->path))
		die("cannot make %s/%s: %m; use --runtime=kernel", directory_path, file->path);
}

static void remove_all(void)
{
	remove_directory(directory_path, ONLY_FIFOS);
}

/* The next reader gets a new FIFO, or this one would never see the end of its text. */
static void fill(void *data)
{
	struct request *request = data;

	make_fifo(request->file);
	request->value.length = 0;
	if (!sp_serve_file(request->file, false, &request->value))
		request->value.length = 0;
}

static void enlarge(struct sp_request_text *value, u32 wanted)
{
	value->size = MIN(2 * value->size + wanted, SP_MOST_FILE_SIZE);
	value->text = grow(value->text, value->size);
}

static void *serve_readers(void *file)
{
	u32 stated = sp_stated_size(file), size = stated ?: SP_LEAST_FILE_SIZE;
	struct request request = {
		file, { .text = grow(NULL, size), .size = size, .enlarge = stated ? NULL : enlarge },
	};
	int reader;

	while ((reader = openat(directory, request.file->path, O_WRONLY | O_CLOEXEC)) >= 0) {
		ssize_t written = 0;

		call_on_main_thread(fill, &request);
		for (u32 done = 0; done < request.value.length && written >= 0; done += written)
			written = write(reader, request.value.text + done, request.value.length - done);
		close(reader);
	}
	return NULL;
}

/* A FIFO runs its writes together, so they are told apart by their newlines. */
static void take_lines(void *data)
{
	struct request *request = data;
	char *next = request->value.text, *end = next + request->value.length;

	while (next < end) {
		size_t most = MIN((size_t)(end - next), sp_script.max_string - 1);
		char *last = memchr(next, '\n', most) ?: next + most - 1;
		struct sp_request_text line = { .text = next, .length = last + 1 - next };

		sp_serve_file(request->file, true, &line);
		next = last + 1;
	}
}

static void *serve_writers(void *file)
{
	int both_ends = openat(directory, ((struct sp_file *)file)->path, O_RDWR | O_CLOEXEC);
	/* Reading all that it can hold cuts no line in two. */
	int size = MAX(fcntl(both_ends, F_GETPIPE_SZ), 1);
	struct request request = { file, { .text = grow(NULL, size) } };
	ssize_t count;

	while ((count = read(both_ends, request.value.text, size)) > 0) {
		request.value.length = count;
		call_on_main_thread(take_lines, &request);
	}
	return NULL;
}

static bool arm(void)
{
	claim_directory();
	atexit(remove_all);
	for (const char *const *path = sp_file_directories; *path; path++)
		close(open_own_directory(directory, *path));
	for (const struct sp_file *file = sp_files; file < sp_files + sp_file_count; file++) {
		make_fifo(file);
		start_thread(sp_has_file_site(file, true) ? serve_writers : serve_readers, (void *)file);
	}
	return true;
}

static void leave_until_exit(void)
{
}

const struct sp_family sp_file_family = { .arm = arm, .disarm = leave_until_exit };
