/* Frees the records of calls whose threads have gone: see bpf/call_lifetimes.h. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "loader/attach.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/sites.h"
#include "loader/task_requests.h"
#include "runner/errands.h"

#define SWEEP_INTERVAL_US 500000

/* A struct sp_call. */
struct call_key {
	u64 stack;
	u32 process, site;
};

/* For kernels whose programs cannot walk a map. */
static void *sweep(sp_unused void *nothing)
{
	int calls = map_named("sp_saved");

	for (;; usleep(SWEEP_INTERVAL_US)) {
		struct call_key key, next;

		for (int is_over = bpf_map_get_next_key(calls, NULL, &next); !is_over;) {
			key = next;
			is_over = bpf_map_get_next_key(calls, &key, &next);
			if (kill(key.process, 0) && errno == ESRCH)
				bpf_map_delete_elem(calls, &key);
		}
	}
	return NULL;
}

static bool arm(void)
{
	if (bpf_object__find_program_by_name(object, "sp_copy_calls"))
		attach_to_tracepoint("sched_process_fork", "sp_copy_calls");
	if (bpf_object__find_program_by_name(object, "sp_forget_calls")) {
		attach_to_tracepoint("sched_process_exec", "sp_forget_calls");
		attach_to_tracepoint("sched_process_exit", "sp_forget_calls");
	} else if (has_global_pids()) {
		start_thread(sweep, NULL);
	}
	return true;
}

const struct sp_family sp_bpf_call_family = { .arm = arm, .disarm = leave_attached };
