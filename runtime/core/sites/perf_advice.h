/* Why the kernel refused a perf event. The includer has the kernel's headers, or the C library's. */
#ifndef SP_PERF_ADVICE_H
#define SP_PERF_ADVICE_H

#include <linux/errno.h>
#include <linux/perf_event.h>

#include "core/values/buffer.h"
#include "core/session.h"

static inline bool sp_refuse_perf_event(int error, u32 type, const char *point)
{
	const char *advice = "check the type and the config against perf_event_open(2)";

	if (error == ENOSPC || error == EBUSY)
		advice = "the processor has too few registers for it; use fewer such probes at once";
	else if (type == PERF_TYPE_BREAKPOINT)
		advice = "it does not let this address be watched; choose another";
	else if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV)
		advice = "this machine cannot count that, as is usual in a virtual one; "
			 "perf.sw.cpu_clock works everywhere";
	return sp_refuse(error, "the kernel refused %s: %s", SP_STRING(sp_c_string(point)),
			 SP_STRING(sp_c_string(advice)));
}

#endif
