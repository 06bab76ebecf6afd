/* Probes on the overflows of perf events. */
#include "loader/perf/overflows.h"

static bool arm(void)
{
	for (u32 i = 0; i < sp_sample_site_count; i++) {
		const struct sp_sample_site *sample = &sp_sample_sites[i];
		struct perf_event_attr attributes = {
			.type = sample->event.type,
			.config = sample->event.config,
			.sample_period = sample->period,
			.freq = sample->is_frequency,
		};

		if (!attach_on_each_cpu(attributes, sample->event.point, sample->site))
			return false;
	}
	return true;
}

const struct sp_family sp_sample_family = {
	.arm = arm, .begin = begin_overflows, .disarm = disarm_overflows,
};
