#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runner/output/destination.h"
#include "runner/output/detach.h"
#include "runner/output/files.h"
#include "runner/output/output.h"
#include "runner/output/output_parts.h"
#include "runner/output/recording.h"
#include "runner/report.h"
#include "runner/output/wall_clock.h"

bool wants_origins;

static void (*style)(const struct entry *entry);	/* NULL unless the output is open */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;	/* a message may come in the middle of anything */
static const struct origin *message_origin;

void lock_output(void)
{
	if (!lock_depth++)
		pthread_mutex_lock(&lock);
}

void unlock_output(void)
{
	if (!--lock_depth)
		pthread_mutex_unlock(&lock);
}

struct origin runner_origin(void)
{
	return (struct origin){ wall_clock_now(), SP_UNKNOWN, SP_UNKNOWN };
}

static void keep_message(bool is_error, const char *text)
{
	struct entry entry = { .kind = is_error ? ENTRY_ERROR : ENTRY_WARNING };

	lock_output();
	entry.origin = message_origin ? *message_origin : runner_origin();
	entry.values[0].string = (struct sp_str){ text, strlen(text) };
	if (style)
		style(&entry);
	flush_destination();
	unlock_output();
}

/* What was printed before a message is shown before it. */
void begin_message(const struct origin *origin)
{
	flush_destination();
	message_origin = origin;
}

void end_message(void)
{
	message_origin = NULL;
}

static void close_output(void)
{
	const struct entry end = { ENTRY_END, runner_origin(), { { .number = exit_status() } } };

	lock_output();
	if (style)
		style(&end);
	style = NULL;
	flush_destination();
	sync_file();
	finish_flight();
	unlock_output();
}

static bool is_plain(const struct options *options)
{
	return !options->recording && !options->writes_json && !options->detaches;
}

void prepare_output(const struct options *options)
{
	wants_origins = options->recording || options->writes_json;
	if (!is_plain(options))
		atexit(close_output);
}

void open_output(const struct options *options)
{
	open_destination(options);
	follow_wall_clock();
	if (options->recording)
		begin_recording();
	style = options->recording ? write_to_recording :
		options->writes_json ? write_as_json : write_as_text;
	if (!is_plain(options))
		also_report = keep_message;
}

void write_in_style(const struct entry *entry)
{
	if (style)
		style(entry);
	if (entry->kind == ENTRY_STARTED) {
		flush_destination();
		detach();
	}
}

void write_replayed(const struct entry *entry)
{
	lock_output();
	if (entry->kind == ENTRY_WARNING || entry->kind == ENTRY_ERROR) {
		begin_message(&entry->origin);
		if (entry->kind == ENTRY_ERROR)
			report_error("%s", entry->values[0].string.text);
		else
			report_warning("%s", entry->values[0].string.text);
		end_message();
	} else {
		write_in_style(entry);
	}
	unlock_output();
}

void flush_output(void)
{
	lock_output();
	flush_destination();
	if (wants_origins)
		follow_wall_clock();
	unlock_output();
}

void switch_output_soon(void)
{
	lock_output();
	switch_file_soon();
	unlock_output();
}
