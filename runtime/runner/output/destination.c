#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "core/values/bytes.h"
#include "runner/output/destination.h"
#include "runner/output/detach.h"
#include "runner/output/files.h"
#include "runner/output/flight_ring.h"
#include "runner/output/recording.h"
#include "runner/report.h"
#include "runner/signals.h"

#define SHORT_TEXT 16

static int descriptor = STDOUT_FILENO;
static bool is_in_memory, has_lines, is_broken, is_switch_due;
static u64 size_limit = -1ULL, file_size;
static u64 open_line;	/* the bytes stored since the last newline */
static char pending[1 << 16];
static size_t pending_size;

void open_destination(const struct options *options)
{
	has_lines = !options->recording;
	if (options->output || options->recording) {
		descriptor = open_first_file(options);
		if (descriptor < 0)
			die("cannot write to %s: %m; give %s another file", file_name,
			    options->recording ? "--record" : "-o");
		if (options->file_megabytes && can_switch_files())
			size_limit = (u64)options->file_megabytes << 20;
	} else if (options->detaches) {
		create_flight_ring(options->buffer_megabytes);
		is_in_memory = true;
	}
}

static void give_up(void)
{
	int error = errno;

	is_broken = true;
	ask_to_stop();
	/* A reader that has had enough, such as head(1), is no error. */
	if (error == EPIPE)
		return;
	report_error("cannot write to %s: %s; the rest of the output is lost",
		     *file_name ? file_name : "standard output", strerror(error));
	/* Nobody would ever learn why the recorder stopped. */
	if (has_detached) {
		const char *const words[] = { "ERROR: cannot write to ", file_name, ": ",
					      strerror(error), "\n", NULL };

		create_flight_ring(0);
		for (const char *const *word = words; *word; word++)
			add_to_flight_ring(*word, strlen(*word));
	}
}

static void store(const char *bytes, size_t size)
{
	const char *newline = has_lines ? memrchr(bytes, '\n', size) : NULL;

	open_line = newline ? (u64)(bytes + size - newline - 1) : open_line + size;
	file_size += size;
	if (is_in_memory)
		add_to_flight_ring(bytes, size);
	for (size_t done = 0; done < size && !is_in_memory && !is_broken;) {
		ssize_t written = write(descriptor, bytes + done, size - done);

		if (written >= 0)
			done += written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ descriptor, POLLOUT, 0 }, 1, -1);
		else if (errno != EINTR)
			give_up();
		note_writing();
	}
}

static void next_file(void)
{
	is_switch_due = false;
	file_size = open_line = 0;
	if (!is_broken && (descriptor = open_next_file()) < 0)
		give_up();
}

/* A line that has been begun is finished in its file, unless it alone has filled one. */
static void store_lines(const char *text, size_t size)
{
	u64 room = is_switch_due || file_size > size_limit ? 0 : size_limit - file_size;

	if (size > room) {
		const char *newline = memrchr(text, '\n', room);
		size_t head;

		if (!newline && open_line)
			newline = memchr(text, '\n', size);
		head = newline ? newline + 1 - text : 0;
		if (newline || !open_line || open_line >= size_limit) {
			store(text, head);
			text += head;
			size -= head;
			if (size || is_switch_due)
				next_file();
		}
	}
	store(text, size);
}

static void flush_first(size_t size)
{
	size_t rest = pending_size - size;

	/* A failure to write is reported, and that comes back here. */
	pending_size = 0;
	(has_lines ? store_lines : store)(pending, size);
	memmove(pending, pending + size, rest);
	pending_size = is_broken ? 0 : rest;
}

void flush_destination(void)
{
	if (pending_size)
		flush_first(pending_size);
}

static void make_room(void)
{
	const char *newline = has_lines ? memrchr(pending, '\n', pending_size) : NULL;

	flush_first(newline ? (size_t)(newline + 1 - pending) : pending_size);
}

void put_bytes(const void *bytes, size_t size)
{
	while (size && !is_broken) {
		size_t part = sizeof(pending) - pending_size;

		if (part > size)
			part = size;
		memcpy(pending + pending_size, bytes, part);
		pending_size += part;
		bytes = (const char *)bytes + part;
		size -= part;
		if (pending_size == sizeof(pending))
			make_room();
	}
}

void put_text(const char *text)
{
	put_bytes(text, strlen(text));
}

static sp_noinline bool take_any_text(const char *text, u32 length)
{
	put_bytes(text, length);
	return !is_broken;
}

static bool take_text(sp_unused struct sp_sink *sink, const char *text, u32 length)
{
	char *end = pending + pending_size;

	if (sp_unlikely(length > SHORT_TEXT || pending_size + length >= sizeof(pending) || is_broken))
		return take_any_text(text, length);
	pending_size += length;
	sp_move_bytes(end, text, length);
	return true;
}

struct sp_sink destination = { take_text };

void end_line(void)
{
	flush_destination();
	put_bytes("\n", open_line > 0);
}

void switch_file(void)
{
	flush_destination();
	if (can_switch_files())
		next_file();
}

void switch_file_soon(void)
{
	flush_destination();
	is_switch_due = can_switch_files();
	if (is_switch_due && has_lines && !open_line)
		next_file();
}

bool needs_new_file(size_t size)
{
	static u64 counted_size;	/* of the frames in this file, its beginning aside */
	u64 used = file_size + pending_size;
	/* However long the beginning is, at least half of the limit is for what follows. */
	bool is_full = used + size + END_FRAME_SIZE > size_limit && counted_size >= size_limit / 2;

	counted_size = is_full || is_switch_due ? size : counted_size + size;
	return is_full || is_switch_due;
}
