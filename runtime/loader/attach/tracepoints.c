/*
 * Probes on tracepoints, and so on system calls. The kernel runs them in the order of attachment.
 *
 * From Linux 7.2 a program on the raw tracepoint of system calls can be preempted, and until it goes
 * on, the kernel passes over it for every other task on that CPU. perf runs its programs with
 * preemption off, so such a kernel's system calls are taken from there.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/values/buffer.h"
#include "core/session.h"
#include "loader/attach/attach.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/attach/sites.h"
#include "loader/perf/perf_events.h"
#include "runner/report.h"
#include "runner/tracefs.h"

/* The kernel's BPF_TRACE_MAX_PROGS, less some room for other tracers. */
#define MOST_PROGRAMS_OF_EVENT 56

/* For sys_enter and sys_exit. An ID is 0 if the raw tracepoint is used. */
static u64 event_ids[2];

static u64 *event_id_of(const char *tracepoint)
{
	return &event_ids[!strcmp(tracepoint, "sys_exit")];
}

static bool goes_through_perf(const struct sp_raw_tracepoint *each)
{
	return each->prefers_perf && *event_id_of(each->name);
}

/* Either all the programs of a tracepoint go through perf or none does, so that they keep their order. */
static void find_event(const char *tracepoint)
{
	u32 programs = 0;
	int tracefs;

	for (u32 i = 0; i < sp_raw_tracepoint_count; i++)
		programs += sp_raw_tracepoints[i].prefers_perf && !strcmp(sp_raw_tracepoints[i].name, tracepoint);
	if (!programs || programs > MOST_PROGRAMS_OF_EVENT)
		return;
	tracefs = open_tracefs();
	read_number_file(event_id_of(tracepoint), "/proc/self/fd/%d/events/raw_syscalls/%s/id", tracefs,
			 tracepoint);
	close(tracefs);
}

static void prepare(void)
{
	find_event("sys_enter");
	find_event("sys_exit");
	for (u32 i = 0; i < sp_raw_tracepoint_count; i++) {
		const struct sp_raw_tracepoint *each = &sp_raw_tracepoints[i];

		if (goes_through_perf(each))
			bpf_program__set_type(bpf_object__find_program_by_name(object, each->program),
					      BPF_PROG_TYPE_TRACEPOINT);
	}
}

static int attach_to_tracepoint(const struct sp_raw_tracepoint *each)
{
	if (goes_through_perf(each))
		return attach_with_cookie(open_trace_event(*event_id_of(each->name)), each->program, 0);
	return bpf_raw_tracepoint_open(each->name, program_named(each->program));
}

static bool arm(void)
{
	for (u32 i = 0; i < sp_raw_tracepoint_count; i++) {
		const struct sp_raw_tracepoint *each = &sp_raw_tracepoints[i];

		if (attach_to_tracepoint(each) >= 0)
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

const struct sp_family sp_bpf_tracepoint_family = {
	.prepare = prepare,
	.arm = arm,
	.disarm = leave_attached,
};
