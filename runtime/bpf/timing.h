/* For -t. */
#ifndef SP_BPF_TIMING_H
#define SP_BPF_TIMING_H

#include "bpf/handler.h"

/* As in core/session.h. */
struct sp_timing {
	u64 hits;
	u64 least_ns;
	u64 total_ns;
	u64 most_ns;
};

SP_MAP(sp_timings, SP_PERCPU_ARRAY, 4, sizeof(struct sp_timing), SP_SITE_COUNT);

sp_inline void sp_add_timing(struct sp_scratch *c)
{
	u64 nanoseconds = bpf_ktime_get_ns() - c->started_ns;
	struct sp_timing *timing = sp_entry_of(&sp_timings, c->site);

	if (!timing)
		return;
	if (!timing->hits++ || nanoseconds < timing->least_ns)
		timing->least_ns = nanoseconds;
	if (nanoseconds > timing->most_ns)
		timing->most_ns = nanoseconds;
	timing->total_ns += nanoseconds;
}

#endif
