/* Hardware watchpoints on the kernel's memory. */
#include <linux/hw_breakpoint.h>

#include "loader/kernel/kernel_image.h"
#include "loader/perf/overflows.h"

static bool arm(void)
{
	for (u32 i = 0; i < sp_watch_site_count; i++) {
		const struct sp_watch_site *watch = &sp_watch_sites[i];
		struct perf_event_attr attributes = {
			.type = PERF_TYPE_BREAKPOINT,
			.sample_period = 1,
			.bp_type = watch->on_read ? HW_BREAKPOINT_RW : HW_BREAKPOINT_W,
			.bp_addr = watch->address + (watch->anchor ? kernel_bias : 0),
			.bp_len = watch->length,
		};

		if (!attach_on_each_cpu(attributes, watch->point, watch->site))
			return false;
	}
	return true;
}

const struct sp_family sp_watch_family = {
	.arm = arm, .begin = begin_overflows, .disarm = disarm_overflows,
};
