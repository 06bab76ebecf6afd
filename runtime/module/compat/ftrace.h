/* How kernels differ in what a module can ask of ftrace. */
#ifndef SP_COMPAT_FTRACE_H
#define SP_COMPAT_FTRACE_H

#include <linux/ftrace.h>
#include <linux/sched.h>

#include "module/compat/compat.h"

/* 5.11 wrapped the registers that a callback gets, and made it ask for a guard against recursion. */
#if !SP_HAVE_FTRACE_REGS
#define FTRACE_OPS_FL_RECURSION 0
#define ftrace_regs pt_regs
#define ftrace_get_regs(registers) (registers)
#endif

/* Before 5.18 the kernel copies the filter for each address, though it patches no code yet. */
static inline int sp_set_ftrace_filter(struct ftrace_ops *ops, unsigned long *addresses, u32 count)
{
#if SP_HAVE_FTRACE_FILTER_IPS
	return ftrace_set_filter_ips(ops, addresses, count, false, false);
#else
	int error = 0;

	for (u32 i = 0; i < count && !error; i++) {
		error = ftrace_set_filter_ip(ops, addresses[i], false, false);
		cond_resched();
	}
	return error;
#endif
}

/* Not every kernel exports ftrace_free_filter(). An empty filter takes no memory either. */
static inline void sp_free_ftrace_filter(struct ftrace_ops *ops)
{
	ftrace_set_filter(ops, NULL, 0, true);
}

#endif
