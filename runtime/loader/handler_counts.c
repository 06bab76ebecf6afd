#include <stdlib.h>
#include <string.h>

#include "bpf/protocol.h"
#include "core/memory/page_faults.h"
#include "loader/scratch.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "loader/handler_counts.h"
#include "runner/report.h"

const struct miss_counter *kprobe_miss_counter;
u64 overflows_due;

/* The kernel's own counts of the times that it has passed a program over. */
struct recursions {
	u64 of_savers, of_kprobes, of_others;
};

static struct recursions recursions_before;

static u64 *share_of(struct recursions *all, const struct bpf_program *program)
{
	const char *name = bpf_program__name(program);

	/* The first only faults pages in, for the handler that follows it. The second serves no hit. */
	if (!strcmp(bpf_program__section_name(program), "raw_tracepoint.s") ||
	    !strcmp(name, "sp_watch_clocks"))
		return NULL;
	if (bpf_program__type(program) != BPF_PROG_TYPE_KPROBE)
		return &all->of_others;
	if (!sp_loader.counts_misses)
		return NULL;
	return strstr(name, "_entry") ? &all->of_savers : &all->of_kprobes;
}

static struct recursions count_recursions(void)
{
	struct recursions all = { 0 };
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		struct program_info about = { 0 };
		u32 size = sizeof(about);
		u64 *share = share_of(&all, program);

		if (share && !bpf_obj_get_info_by_fd(bpf_program__fd(program), &about, &size))
			*share += about.recursion_misses;
	}
	return all;
}

void start_counting_misses(void)
{
	if (kprobe_miss_counter)
		kprobe_miss_counter->start();
	recursions_before = count_recursions();
}

void add_misses(struct sp_tally *tally)
{
	struct recursions now = count_recursions();
	u64 savers = now.of_savers - recursions_before.of_savers;
	u64 kprobes = now.of_kprobes - recursions_before.of_kprobes;
	u64 overflows = count_runs(SP_OVERFLOW_PROGRAM);

	/* A call that loses both its saver and its return is one hit. */
	tally->reentries += savers > kprobes ? savers : kprobes;
	tally->reentries += now.of_others - recursions_before.of_others;
	tally->reentries += overflows_due > overflows ? overflows_due - overflows : 0;
	if (kprobe_miss_counter)
		kprobe_miss_counter->finish(tally);
}

struct sp_tally count_losses(void)
{
	struct sp_tally tally = { .is_silent = sp_session.has_run };

	for_each_scratch(scratch) {
		for (int kind = 0; kind < SP_PROGRAM_KINDS; kind++)
			tally.is_silent &= !scratch->runs[kind].served;
		tally.errors += scratch->unsent_errors;
		tally.skipped += scratch->skipped;
		tally.reentries += scratch->reentries + scratch->lost_samples;
		tally.missed += scratch->missed;
		tally.dropped += scratch->dropped;
	}
	return tally;
}

u64 *count_drops_by_cpu(void)
{
	u64 *dropped = read_scratch(0) ? grow(NULL, possible_cpus() * sizeof(*dropped)) : NULL;

	for_each_scratch(scratch)
		dropped[scratch_cpu] = scratch->dropped;
	return dropped;
}

void report_overload(struct sp_context *c)
{
	for_each_scratch(scratch)
		if (scratch->overload_busy_ns)
			sp_give_up_overloaded(c, scratch->overload_busy_ns,
					      scratch->overload_period_ns, scratch_cpu);
}

void report_stand_ins(void)
{
	s64 count = 0;

	for_each_scratch(scratch)
		count += scratch->stand_ins;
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
