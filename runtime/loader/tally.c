#include <stdlib.h>
#include <string.h>

#include "bpf/protocol.h"
#include "core/page_faults.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/recent.h"
#include "loader/tally.h"
#include "runner/report.h"

u64 missed_by_probes;

/* The kernel runs no program on a CPU that is already in one. Only recent ones count that. */
static u64 count_passed_over(void)
{
	struct bpf_program *program;
	u64 count = 0;

	bpf_object__for_each_program(program, object) {
		struct program_info about = { 0 };
		u32 size = sizeof(about);

		/* Such a program only faults pages in, for the handler that follows it. */
		if (!strcmp(bpf_program__section_name(program), "raw_tracepoint.s"))
			continue;
		if (!bpf_obj_get_info_by_fd(bpf_program__fd(program), &about, &size))
			count += about.recursion_misses;
	}
	return count;
}

struct sp_tally count_losses(void)
{
	struct sp_tally tally = { .missed = missed_by_probes, .is_silent = sp_session.has_run };
	struct bpf_map *lanes = find_map("sp_lanes");
	struct sp_bpf_lane *lane = lanes ? grow(NULL, lookup_size(lanes)) : NULL;

	for (u32 cpu = 0; lane && cpu < possible_cpus(); cpu++) {
		read_entry(bpf_map__fd(lanes), cpu, lane);
		tally.is_silent &= !lane->has_fired;
		tally.errors += lane->unsent_errors;
		tally.skipped += lane->skipped;
		tally.reentries += lane->reentries;
		tally.missed += lane->missed;
		tally.dropped += lane->dropped;
	}
	free(lane);
	if (!sp_session.running)
		tally.reentries += count_passed_over();
	return tally;
}

u64 *count_drops_by_cpu(void)
{
	struct bpf_map *lanes = find_map("sp_lanes");
	struct sp_bpf_lane *lane;
	u64 *dropped;

	if (!lanes)
		return NULL;
	lane = grow(NULL, lookup_size(lanes));
	dropped = grow(NULL, possible_cpus() * sizeof(*dropped));
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		read_entry(bpf_map__fd(lanes), cpu, lane);
		dropped[cpu] = lane->dropped;
	}
	free(lane);
	return dropped;
}

void report_overload(struct sp_context *c)
{
	struct bpf_map *lanes = find_map("sp_lanes");
	struct sp_bpf_lane *lane = grow(NULL, lookup_size(lanes));

	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		read_entry(bpf_map__fd(lanes), cpu, lane);
		if (lane->overload_busy_ns)
			sp_give_up_overloaded(c, lane->overload_busy_ns, lane->overload_period_ns, cpu);
	}
	free(lane);
}

void report_stand_ins(void)
{
	struct bpf_map *lanes = find_map("sp_lanes");
	struct sp_bpf_lane *lane = grow(NULL, lookup_size(lanes));
	s64 count = 0;

	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		read_entry(bpf_map__fd(lanes), cpu, lane);
		count += lane->stand_ins;
	}
	free(lane);
	if (count > 0)
		report_warning("%lld read%s" SP_STAND_INS " %s not resident; " SP_ABSENT_PAGE_ADVICE
			       ", or use --runtime=kernel", count, count == 1 ? "" : "s",
			       sp_loader.finds_absent_pages ? "the page was" : "the address was bad or its page was");
}

static void add_timing(struct sp_timing *total, const struct sp_timing *share)
{
	if (share->hits && (!total->hits || share->least_ns < total->least_ns))
		total->least_ns = share->least_ns;
	if (share->most_ns > total->most_ns)
		total->most_ns = share->most_ns;
	total->hits += share->hits;
	total->total_ns += share->total_ns;
}

void collect_timings(void)
{
	struct bpf_map *timings = find_map("sp_timings");
	struct sp_timing *shares = timings ? grow(NULL, lookup_size(timings)) : NULL;

	for (u32 site = 0; shares && site < bpf_map__max_entries(timings); site++) {
		read_entry(bpf_map__fd(timings), site, shares);
		for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
			add_timing(&sp_session.timings[site], &shares[cpu]);
	}
	free(shares);
}
