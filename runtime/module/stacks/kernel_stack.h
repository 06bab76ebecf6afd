/* What each architecture provides for kernel backtraces. */
#ifndef SP_KERNEL_STACK_H
#define SP_KERNEL_STACK_H

#include <linux/sched.h>

#include "module/arch/arch.h"
#include "module/compat/compat.h"
#include "module/stacks/kernel_calls.h"
#include "core/stacks/backtrace.h"
#include "core/stacks/conventions.h"

/* From code that a probe or an interrupt has stopped. */
void sp_walk_from_registers(struct sp_walk *walk, const struct pt_regs *registers);
/* From the caller of a function that has just returned. */
void sp_walk_from_return(struct sp_walk *walk, const struct sp_kernel_call *call);
/* From here if it is the current task, and otherwise from where it sleeps. */
void sp_walk_from_task(struct sp_walk *walk, struct task_struct *task);

/* 0 if it cannot be read. */
static inline u64 sp_code_before(unsigned long address)
{
	u64 code;

	return copy_from_kernel_nofault(&code, (u64 *)address - 1, sizeof(code)) ? 0 : code;
}

struct sp_function {
	u32 offset;
	u32 size;	/* 0 if no function is there */
};

struct sp_function sp_function_around(struct sp_context *c, unsigned long address);

#endif
