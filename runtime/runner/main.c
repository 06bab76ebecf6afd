/* One run of a script, whichever runtime it was built for. */
#define _GNU_SOURCE
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "runner/backend.h"
#include "runner/background.h"
#include "runner/command.h"
#include "runner/output/code_mappings.h"
#include "runner/output/detach.h"
#include "runner/main_thread_calls.h"
#include "runner/output/files.h"
#include "runner/output/flight_commands.h"
#include "runner/input.h"
#include "runner/manifest.h"
#include "runner/output/output.h"
#include "runner/report.h"
#include "runner/files/run_inputs.h"
#include "runner/signals.h"

void die_of_refusal(const char *refusal, int error)
{
	if (error)
		die("%s (%s)", refusal, strerror(error));
	die("%s", refusal);
}

/* Its user chooses the code to load, the command to run and the files to write. */
static void refuse_borrowed_rights(void)
{
	if (getuid() != geteuid() || getgid() != getegid())
		die("this program does not run setuid or setgid, as it would give its owner's rights "
		    "to anyone; undo that with 'chmod ug-s', and use sudo");
}

static void note_named_inputs(const struct options *options)
{
	char program[64];

	snprintf(program, sizeof(program), "/proc/%ld/exe", options->target);
	note_input(program);
	note_input("/proc/self/exe");
	note_input(options->module);
	note_input(options->public_key);
	note_open_input(STDIN_FILENO);
}

static void set_number(const char *name, long value)
{
	char text[24];

	snprintf(text, sizeof(text), "%ld", value);
	backend_set(name, text);
}

static void configure(const struct options *options)
{
	time_t now = time(NULL);
	struct tm local;

	set_number(".target", options->target);
	if (wants_origins)
		set_number(".origins", true);
	if (localtime_r(&now, &local)) {
		set_number(".timezone_offset", local.tm_gmtoff);
		backend_set(".timezone_name", local.tm_zone);
	}
	for (int i = 0; i < options->setting_count; i++) {
		char *value = strchr(options->settings[i], '=');

		*value++ = '\0';
		backend_set(options->settings[i], value);
	}
}

static void report_loss(u64 count, const char *thing, const char *fate)
{
	if (count)
		report_warning("%llu %s%s %s", count, thing, count == 1 ? " was" : "s were", fate);
}

static void report_losses(struct sp_tally tally)
{
	write_last_drops(tally.dropped);
	flush_output();
	report_loss(exit_status() ? 0 : tally.errors, "error", "suppressed");
	report_loss(tally.skipped, "hit", "skipped because globals stayed locked; "
		    "aggregates need no waiting, and -DMAXTRYLOCK=N waits longer");
	report_loss(tally.reentries, "hit", "skipped because the CPU was already in a handler");
	report_loss(tally.missed, "hit", "missed, inside another probe or beyond the calls that "
		    "a return probe can follow; -DKRETACTIVE=N follows more");
	report_loss(tally.dropped, "record", "dropped because the output buffer was full; "
		    "print less, or enlarge it with -s MEGABYTES");
	if (tally.is_silent && manifest.causes_of_silence && !exit_status())
		report_warning("none of the script's event probes ever fired: %s",
			       manifest.causes_of_silence);
}

int main(int argc, char **argv)
{
	static struct options options;
	bool was_interrupted = false;
	struct sp_tally tally;
	int signals;

	refuse_borrowed_rights();
	options = parse_options(argc, argv, backend_takes_module);
	if (options.flight_command)
		return run_flight_command(&options);
	/* A pack's executable takes this process over, and knows nothing of the pack. */
	note_named_inputs(&options);
	refuse_to_replace_input(&options);
	backend_check(&options);
	if (options.detaches)
		prepare_to_detach();
	signals = catch_signals();
	if (options.command)
		options.target = prepare_command(options.command);
	refuse_to_replace_input(&options);	/* now also a probed file, or the command's program */

	prepare_output(&options);
	backend_load();
	configure(&options);
	open_output(&options);
	backend_start(&options);
	if (manifest.reads_input)
		start_input();
	while (!backend_wait(signals)) {
		was_interrupted = take_signals();
		if (was_interrupted || command_has_ended())
			break;
		if (take_switch_request())
			switch_output_soon();
		run_pending_call();
		tend_background();
	}

	tally = backend_stop();
	write_generated_names();
	report_losses(tally);
	finish_command(was_interrupted);
	while (!was_interrupted && tend_background()) {
		poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, -1);
		was_interrupted = take_signals();
	}
	return exit_status();
}
