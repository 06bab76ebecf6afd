/* Stops the run once long handlers take too much of one CPU. Short ones are spared the clock. */
#ifndef SP_BPF_OVERLOAD_H
#define SP_BPF_OVERLOAD_H

#include "bpf/handler.h"

sp_inline void sp_review_load(struct sp_scratch *c, bool is_preemptible)
{
	u64 threshold = *sp_word(c, SP_WORD_OVERLOAD_THRESHOLD);
	u64 now = bpf_ktime_get_ns(), taken = now - c->started_ns;

	/* Most of a long time may have been another task's. */
	if (is_preemptible && !SP_HAS_PREEMPT_CONTROL && taken > threshold / 16)
		taken = threshold / 16;
	c->period_busy_ns += taken;
	if (now - c->period_start_ns < (u64)*sp_word(c, SP_WORD_OVERLOAD_INTERVAL))
		return;
	if (threshold && c->period_busy_ns > threshold) {
		c->counts.overload_busy_ns = c->period_busy_ns;
		c->counts.overload_period_ns = now - c->period_start_ns;
		*sp_word(c, SP_WORD_STOPPED) = true;
	}
	c->period_start_ns = now;
	c->period_busy_ns = 0;
}

#endif
