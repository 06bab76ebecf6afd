/*
 * Tells whether the processes that own this module are dead: see SP_ABANDONED_NAME. A struct pid
 * means the same process in every namespace, and is never reused.
 *
 * This is a part of main.c, since a file of its own would read the kernel's headers once more.
 */
#ifndef SP_OWNERS_H
#define SP_OWNERS_H

#include <linux/moduleparam.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <linux/string.h>

#include "module/protocol.h"

/* Both stay NULL in a module that someone has loaded by other means. */
static struct pid *keeper, *runner;

/* As the module loads. False if the process that loads it has been killed already. */
static bool sp_note_owners(void)
{
	/* If its runner has died with it, its parent is some other process by now. */
	if (fatal_signal_pending(current))
		return false;
	if (strcmp(current->comm, SP_KEEPER_NAME))
		return true;
	rcu_read_lock();
	runner = get_pid(task_tgid(rcu_dereference(current->real_parent)));
	rcu_read_unlock();
	smp_store_release(&keeper, get_pid(task_tgid(current)));
	return true;
}

static bool is_dead(struct pid *process)
{
	struct task_struct *task;
	bool is_so;

	rcu_read_lock();
	task = pid_task(process, PIDTYPE_PID);
	is_so = !task || (READ_ONCE(task->flags) & PF_EXITING);
	rcu_read_unlock();
	return is_so;
}

static int show(char *text, __always_unused const struct kernel_param *parameter)
{
	bool is_abandoned = smp_load_acquire(&keeper) && is_dead(keeper) && is_dead(runner);

	return sprintf(text, "%c\n", is_abandoned ? 'Y' : 'N');
}

static int refuse(__always_unused const char *text, __always_unused const struct kernel_param *parameter)
{
	return -EPERM;
}

/* The parameter can still be read while the module's exit function runs, but not by now. */
static void forget(__always_unused void *nothing)
{
	put_pid(keeper);
	put_pid(runner);
}

static const struct kernel_param_ops operations = { .set = refuse, .get = show, .free = forget };

module_param_cb(stapy_abandoned, &operations, NULL, 0400);

#endif
