/*
 * A hit is lost inside another kprobe, which the probe counts. It is also lost inside any program of
 * a perf event, or inside a system call's access to a map. From Linux 6.7 the program counts those,
 * and a link tells the probe's count. Before, the probes are defined in tracefs, and the second kind
 * is what their hits exceed the runs of their programs by.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "loader/attach/attach.h"
#include "loader/attach/kprobe_events.h"
#include "loader/attach/kprobe_misses.h"
#include "loader/scratch.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "loader/handler_counts.h"
#include "loader/waiting.h"
#include "runner/descriptors.h"
#include "runner/report.h"

#define READINGS 4

static int *links;
static struct kernel_point *points;	/* as many as links */
static u32 link_count;

/*
 * A saver loses the calls that its return probe does, so its own misses are not added. But a hit is
 * lost if either program is passed over.
 */
enum { HANDLER, SAVER, ROLES };

static const enum sp_program_kind kind_of[ROLES] = { SP_KPROBE_PROGRAM, SP_SAVER_PROGRAM };
static u64 missed_before;
static s64 passed_over_before[ROLES];

static u64 missed_by_links(void)
{
	u64 missed = 0;

	for (u32 i = 0; i < link_count; i++) {
		struct kprobe_link_info about = { 0 };
		u32 size = sizeof(about);

		if (!bpf_obj_get_info_by_fd(links[i], &about, &size))
			missed += about.missed;
	}
	return missed;
}

static int by_point(const void *left, const void *right)
{
	const struct kernel_point *a = left, *b = right;

	return strcmp(a->symbol ?: "", b->symbol ?: "") ?: (a->offset > b->offset) - (a->offset < b->offset);
}

static u32 most_probes_at_one_point(void)
{
	u32 most = 0;

	qsort(points, link_count, sizeof(*points), by_point);
	for (u32 first = 0, i = 0; i < link_count; i++) {
		if (by_point(&points[first], &points[i]))
			first = i;
		if (i - first >= most)
			most++;
	}
	return most;
}

/* Before Linux 5.14, a guarded read that faults in a handler counts as a miss of each probe there. */
static u64 false_misses(void)
{
	struct utsname kernel;
	u32 major, minor;
	u64 faults = 0;

	if (uname(&kernel) || sscanf(kernel.release, "%u.%u", &major, &minor) != 2 || major > 5 ||
	    (major == 5 && minor >= 14))
		return 0;
	for_each_scratch(scratch)
		faults += scratch->most_faults;
	return faults * most_probes_at_one_point();
}

/*
 * The probes go on firing as the two counts are read. So the start takes the highest difference that
 * is possible and the end the lowest, which never makes a miss of a hit. They are exact if no probe
 * fires during one of the readings.
 */
static void start_by_profile(void)
{
	for (int reading = 0; reading < READINGS; reading++) {
		struct kprobe_profile profile[ROLES] = { 0 };
		u64 runs[ROLES] = { count_runs(kind_of[HANDLER]), count_runs(kind_of[SAVER]) };

		read_kprobe_profile(profile);
		missed_before = profile[HANDLER].missed;
		for (int role = 0; role < ROLES; role++) {
			s64 most = profile[role].hits - runs[role];

			if (!reading || most < passed_over_before[role])
				passed_over_before[role] = most;
		}
	}
}

/* Of the hits in `profile`, since the start. As many as `under_way` may yet run their programs. */
static s64 passed_over(const struct kprobe_profile *profile, u32 under_way)
{
	s64 handlers = profile[HANDLER].hits - count_runs(kind_of[HANDLER]) - passed_over_before[HANDLER];
	s64 savers = profile[SAVER].hits - count_runs(kind_of[SAVER]) - passed_over_before[SAVER];

	return (handlers > savers ? handlers : savers) - under_way;
}

static s64 greater(s64 one, s64 other)
{
	return one > other ? one : other;
}

static void finish_by_profile(struct sp_tally *tally)
{
	s64 least = 0, missed = 0;

	for (int reading = 0; reading < READINGS; reading++) {
		struct kprobe_profile profile[ROLES] = { 0 };

		read_kprobe_profile(profile);
		missed = profile[HANDLER].missed - missed_before;
		least = greater(least, passed_over(profile, possible_cpus() - 1));
		if (reading == READINGS - 1 && passed_over(profile, 0) > least) {
			wait_for_programs();
			least = greater(least, passed_over(profile, 0));
		}
	}
	tally->reentries += least;
	tally->missed += greater(missed - false_misses(), 0);
}

static void start_by_links(void)
{
	missed_before = missed_by_links();
}

static void finish_by_links(struct sp_tally *tally)
{
	tally->missed += missed_by_links() - missed_before;
}

bool attach_kprobe(struct kernel_point point, u32 calls, const struct sp_attachment *attachment,
		   bool is_saver)
{
	static const struct miss_counter by_links = { start_by_links, finish_by_links };
	static const struct miss_counter by_profile = { start_by_profile, finish_by_profile };
	bool is_defined = (calls || !sp_loader.counts_misses) && can_define_kprobes();
	int event = is_defined ? open_defined_kprobe(point, calls, is_saver ? SAVER : HANDLER) :
				 open_kprobe(point, calls);
	int link = attach(event, is_saver ? attachment->entry_program : attachment->program, attachment);

	kprobe_miss_counter = sp_loader.counts_misses ? &by_links : &by_profile;
	if (link >= 0 && !is_saver) {
		points = grow(points, (link_count + 1) * sizeof(*points));
		points[link_count] = point;
		add_descriptor(&links, &link_count, link);
	}
	return link >= 0;
}
