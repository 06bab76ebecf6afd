/* Where a kernel backtrace starts. */
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task_stack.h>

#include "module/memory/access.h"
#include "module/event.h"
#include "module/stacks/kernel_stack.h"

struct filter {
	struct sp_walk walk;
	struct sp_walk *inner;
	bool has_left_module;
};

static bool skip_own_frames(struct sp_walk *walk, u64 address, bool follows_call)
{
	struct filter *filter = container_of(walk, struct filter, walk);

	filter->has_left_module |= !within_module(address, THIS_MODULE);
	return !filter->has_left_module || filter->inner->visit(filter->inner, address, follows_call);
}

static void walk_task(struct sp_walk *walk, struct task_struct *task)
{
	struct filter filter = { { walk->c, .visit = skip_own_frames }, walk, false };

	sp_walk_from_task(&filter.walk, task);
}

void sp_walk_kernel_stack(struct sp_walk *walk)
{
	struct sp_context *c = walk->c;
	struct pt_regs *registers = c->registers;

	if (c->is_phase || sp_task(c) != current)
		return;
	if (registers && c->is_kprobe && c->is_return)
		sp_walk_from_return(walk, sp_call_before(c->saved));
	else if (registers && !user_mode(registers))
		sp_walk_from_registers(walk, registers);
	else if (!registers || c->in_system_call)
		walk_task(walk, current);
}

static bool is_task(s64 address)
{
	struct task_struct *task = (struct task_struct *)(unsigned long)address;
	pid_t pid;

	return sp_is_address(address) && !copy_from_kernel_nofault(&pid, &task->pid, sizeof(pid)) &&
	       pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_PID) == task;
}

static void walk_sleeping_task(struct sp_walk *walk, struct task_struct *task)
{
#ifdef CONFIG_SMP
	if (READ_ONCE(task->on_cpu))
		return;
#endif
	if (task->flags & PF_EXITING || !try_get_task_stack(task))
		return;
	walk_task(walk, task);
#ifdef CONFIG_THREAD_INFO_IN_TASK
	/* put_task_stack() is not exported. Should the task have died meanwhile, its stack is lost. */
	if (!refcount_dec_not_one(&task->stack_refcount))
		refcount_set(&task->stack_refcount, 0);
#endif
}

static void walk_own_task(struct sp_walk *walk)
{
	/* ARM's unwind tables do not cover the trampolines of kprobes. */
	if (IS_ENABLED(CONFIG_ARM_UNWIND) && walk->c->is_kprobe && sp_task(walk->c) == current)
		sp_walk_kernel_stack(walk);
	else
		walk_task(walk, current);
}

void sp_walk_task_stack(struct sp_walk *walk)
{
	s64 address = *(const s64 *)walk->origin;

	rcu_read_lock();
	if ((unsigned long)address == (unsigned long)current)
		walk_own_task(walk);
	else if (is_task(address))
		walk_sleeping_task(walk, (struct task_struct *)(unsigned long)address);
	else
		sp_fail(walk->c, "there is no task at %p", SP_NUMBER(address));
	rcu_read_unlock();
}
