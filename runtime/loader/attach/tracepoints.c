/* Probes on tracepoints, and so on system calls. The kernel runs them in the order of attachment. */
#include <errno.h>

#include "core/values/buffer.h"
#include "core/session.h"
#include "loader/attach/attach.h"
#include "loader/object.h"
#include "loader/attach/sites.h"
#include "runner/report.h"

static bool arm(void)
{
	for (u32 i = 0; i < sp_raw_tracepoint_count; i++) {
		const struct sp_raw_tracepoint *each = &sp_raw_tracepoints[i];

		if (bpf_raw_tracepoint_open(each->name, program_named(each->program)) >= 0)
			continue;
		if (errno != ENOENT || each->is_built_in)
			return sp_refuse(errno, "the kernel refused a probe on the tracepoint %s",
					 SP_STRING(sp_c_string(each->name)));
		if (each->is_wanted_by_name)
			report_warning("neither the kernel nor a loaded module has the tracepoint %s, so its "
				       "probe will not fire; BPF cannot wait for a module", each->name);
	}
	return true;
}

const struct sp_family sp_bpf_tracepoint_family = { .arm = arm, .disarm = leave_attached };
