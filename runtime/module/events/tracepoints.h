/* Callbacks on the kernel's tracepoints, which are not exported and so are found by name. */
#ifndef SP_TRACEPOINTS_H
#define SP_TRACEPOINTS_H

#include <linux/tracepoint.h>
#include <trace/events/sched.h>
#include <trace/events/syscalls.h>

struct sp_hook {
	const char *name;	/* without its subsystem: "sched_process_fork" */
	void *callback;		/* takes `data`, and then the tracepoint's arguments */
	void *data;
	struct tracepoint *attached;
};

/* A kernel with CFI stops at a callback of another type, so the compiler compares them. */
#define SP_HOOK(event, function) {								\
	.name = #event,										\
	.callback = __builtin_choose_expr(sizeof(check_trace_callback_type_##event(function), 0),	\
					  function, NULL),					\
}

/* NULL if the kernel image has no such tracepoint. */
struct tracepoint *sp_find_tracepoint(const char *name);

/*
 * False after sp_refuse(). Callbacks on one tracepoint run in the order of their attachment.
 * Those on system calls may be preempted since 6.13, and by 7.3 any may.
 */
bool sp_attach_hook(struct sp_hook *hook);
/* The same for a tracepoint that is already at hand, such as a module's. */
bool sp_attach_hook_to(struct sp_hook *hook, struct tracepoint *tracepoint);

/* Does nothing if it is not attached. The callback may run until sp_wait_for_hooks() returns. */
void sp_detach_hook(struct sp_hook *hook);

static inline void sp_wait_for_hooks(void)
{
	tracepoint_synchronize_unregister();
}

#endif
