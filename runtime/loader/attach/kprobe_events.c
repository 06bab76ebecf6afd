/*
 * A return probe that perf_event_open() makes follows as few calls at once as there are CPUs, and
 * before Linux 6.7 no such probe tells of its misses. One that is defined in tracefs does better.
 * A definition is idle without our descriptor, but outlives it: a second process removes them all
 * when the runner is gone.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "loader/attach/detaching.h"
#include "loader/attach/kprobe_events.h"
#include "loader/machine.h"
#include "runner/descriptors.h"
#include "runner/report.h"
#include "runner/tracefs.h"

#define MOST_CALLS 4096
#define REMOVAL_TRIES 6000
#define REMOVAL_PAUSE_US 100000

static int tracefs = -1, definitions = -1, keeper = -1;
static char prefix[32];
static u32 count;
static u32 *tags;	/* by the numbers of the definitions */

/* The numbers of the definitions have no gaps. One is busy until the runner's descriptor is closed. */
static void remove_definitions(void)
{
	for (u32 number = 0, tries = 0; tries < REMOVAL_TRIES;) {
		if (dprintf(definitions, "-:stapy/%s%u\n", prefix, number) >= 0)
			number++;
		else if (errno == EBUSY)
			tries += !usleep(REMOVAL_PAUSE_US);
		else
			return;
	}
}

static _Noreturn void keep(int runner)
{
	char nothing;

	/* Be out of the way of signals to the runner's group, and hold none of its probes or pipes. */
	setsid();
	prctl(PR_SET_NAME, "stapy-keeper");
	close_all_but(runner, definitions);
	while (read(runner, &nothing, 1) < 0 && errno == EINTR)
		;
	remove_definitions();
	_exit(0);
}

static void wait_for_removal(void)
{
	char nothing;

	detach_now();
	shutdown(keeper, SHUT_WR);
	while (read(keeper, &nothing, 1) < 0 && errno == EINTR)
		;
	remove_definitions();	/* Somebody may have killed the keeper. */
}

static void start_keeper(void)
{
	int ends[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (child = fork()) < 0)
		die("cannot start a process to remove the probes: %m; end some and try again");
	if (!child)
		keep(ends[1]);
	close(ends[1]);
	keeper = ends[0];
	atexit(wait_for_removal);
}

bool can_define_kprobes(void)
{
	if (prefix[0])
		return definitions >= 0;
	tracefs = open_tracefs();
	definitions = open_definitions(tracefs);
	snprintf(prefix, sizeof(prefix), DEFINITION_PREFIX, claim_run_number(definitions));
	if (definitions >= 0)
		start_keeper();
	else
		report_warning("without tracefs, return probes follow only a few calls at once, and missed "
			       "hits may go uncounted; try 'mount -t tracefs tracefs /sys/kernel/tracing'");
	return definitions >= 0;
}

static int open_definition(u32 number)
{
	u64 id;

	if (!read_number_file(&id, "/proc/self/fd/%d/events/stapy/%s%u/id", tracefs, prefix, number))
		return -1;
	return open_trace_event(id);
}

int open_defined_kprobe(struct kernel_point point, u32 calls, u32 tag)
{
	char type[16] = "p";

	if (calls)
		snprintf(type, sizeof(type), "r%u", calls < MOST_CALLS ? calls : MOST_CALLS);
	if (dprintf(definitions, "%s:stapy/%s%u %s%s%llu\n", type, prefix, count, point.symbol ?: "",
		    point.symbol ? "+" : "", point.offset) < 0)
		return -1;
	tags = grow(tags, (count + 1) * sizeof(*tags));
	tags[count] = tag;
	return open_definition(count++);
}

void read_kprobe_profile(struct kprobe_profile *totals)
{
	FILE *profile = count ? fdopen(openat(tracefs, "kprobe_profile", O_RDONLY | O_CLOEXEC), "r") :
				NULL;
	size_t length = strlen(prefix);
	char name[128];
	u64 hits, missed;

	if (!profile)
		return;
	while (fscanf(profile, "%127s %llu %llu", name, &hits, &missed) == 3) {
		unsigned long number = strncmp(name, prefix, length) ? count : strtoul(name + length, NULL, 10);

		if (number < count) {
			totals[tags[number]].hits += hits;
			totals[tags[number]].missed += missed;
		}
	}
	fclose(profile);
}
