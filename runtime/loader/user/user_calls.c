/* A child inherits the records of user-space calls, and a thread's go with it: see bpf/calls/call_lifetimes.h. */
#include "loader/attach/attach.h"
#include "loader/object.h"
#include "loader/attach/sites.h"
#include "loader/tasks/task_requests.h"

static bool arm(void)
{
	if (bpf_object__find_program_by_name(object, "sp_copy_calls"))
		attach_to_tracepoint("sched_process_fork", "sp_copy_calls");
	if (bpf_object__find_program_by_name(object, "sp_forget_calls")) {
		attach_to_tracepoint("sched_process_exec", "sp_forget_calls");
		attach_to_tracepoint("sched_process_exit", "sp_forget_calls");
	}
	return true;
}

const struct sp_family sp_bpf_call_family = { .arm = arm, .disarm = leave_attached };
