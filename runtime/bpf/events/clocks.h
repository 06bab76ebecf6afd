/*
 * Counts the samples of perf's clocks whose program the kernel has passed over. Each clock is an
 * hrtimer on each CPU, and the tracepoint at the end of a timer's expiry runs its program regardless.
 * An expiry in which a sample was taken shows which timers those are.
 */
#ifndef SP_BPF_CLOCKS_H
#define SP_BPF_CLOCKS_H

#include "bpf/handler.h"

struct sp_clocks {
	u64 runs;			/* of the clocks' programs, as the last expiry ended */
	u64 timers[SP_CLOCK_COUNT];	/* the most recently found first */
};

sp_section("raw_tracepoint") int sp_watch_clocks(const u64 *arguments)
{
	struct sp_scratch *c = sp_entry_of(&sp_scratch_map, bpf_get_smp_processor_id());
	volatile struct sp_clocks *clocks;
	u64 timer = arguments[0], runs;
	bool is_known = false;

	if (!c)
		return 0;
	clocks = sp_at(c, SP_CLOCKS_AT);
	runs = c->counts.runs[SP_CLOCK_PROGRAM].served + c->counts.runs[SP_CLOCK_PROGRAM].refused;
	sp_unrolled for (int i = 0; i < SP_CLOCK_COUNT; i++)
		is_known |= clocks->timers[i] == timer;
	if (runs == clocks->runs) {
		if (is_known && sp_open_gate(c))
			c->counts.lost_samples++;
		return 0;
	}
	clocks->runs = runs;
	if (is_known)
		return 0;
	sp_unrolled for (int i = SP_CLOCK_COUNT - 1; i; i--)
		clocks->timers[i] = clocks->timers[i - 1];
	clocks->timers[0] = timer;
	return 0;
}

#endif
