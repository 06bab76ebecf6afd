/*
 * A runner whose "script" is a recording, so a replay prints by the very code of a live run.
 * It is built for the host.
 *
 * With relay_for=PID, it stands for a runner in the guest of that process, which is recording to
 * its standard input. That runner shows its own messages, and is asked to stop in its stead.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "replay/reader.h"
#include "runner/backend.h"
#include "runner/output/output.h"
#include "runner/report.h"

#define RELAY_SETTING "relay_for="

const bool backend_takes_module = true;

static int source = STDIN_FILENO;
static pid_t relayed;
static struct entry entry;
static enum progress progress;

static void check_relay(const struct options *options)
{
	struct pollfd first_bytes = { source, POLLIN, 0 };

	for (int i = 0; i < options->setting_count; i++)
		if (!strncmp(options->settings[i], RELAY_SETTING, strlen(RELAY_SETTING)))
			relayed = atoi(options->settings[i] + strlen(RELAY_SETTING));
	/* A guest that fails to start says why. */
	if (relayed && poll(&first_bytes, 1, -1) > 0 && !(first_bytes.revents & POLLIN))
		exit(EXIT_FAILURE);
}

/* Reads as far as the first entry, so a foreign file is refused before -o replaces anything. */
void backend_check(const struct options *options)
{
	bool is_file = strcmp(options->module, "-");

	if (is_file && (source = open(options->module, O_RDONLY | O_CLOEXEC)) < 0)
		die("cannot read %s: %m; name a file that --record wrote", options->module);
	check_relay(options);
	if (options->detaches)
		source = fcntl(source, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	start_reading(source, is_file ? options->module : relayed ? "the guest's output" :
								    "standard input");
	while ((progress = next_entry(&entry)) == WANTS_BYTES)
		read_more();
}

void backend_load(void)
{
}

void backend_set(sp_unused const char *name, sp_unused const char *value)
{
}

void backend_start(sp_unused const struct options *options)
{
}

void backend_input(sp_unused const char *bytes, sp_unused u32 count)
{
}

static void replay_entry(void)
{
	int usual = message_descriptor;
	bool is_shown = relayed && (entry.kind == ENTRY_WARNING || entry.kind == ENTRY_ERROR);

	if (entry.kind == ENTRY_END) {
		if (entry.values[0].number)
			mark_failed();
		return;
	}
	if (is_shown)
		message_descriptor = -1;
	write_replayed(&entry);
	if (is_shown)
		message_descriptor = usual;
}

bool backend_wait(int signals)
{
	struct pollfd waited[] = { { source, POLLIN, 0 }, { signals, POLLIN, 0 } };

	for (;; progress = next_entry(&entry)) {
		if (progress == HAS_ENTRY) {
			replay_entry();
			continue;
		}
		flush_output();
		if (progress == IS_OVER)
			return true;
		while (poll(waited, 2, -1) < 0 && errno == EINTR)
			;
		if (waited[1].revents)
			return false;
		read_more();
	}
}

struct sp_tally backend_stop(void)
{
	if (relayed && progress != IS_OVER) {
		kill(relayed, SIGTERM);
		backend_wait(-1);
	}
	return (struct sp_tally){ 0 };
}
