/* Which processes a run is about: that of -c or -x with its descendants, or else all of them. */
#ifndef SP_TARGET_SET_H
#define SP_TARGET_SET_H

#include <linux/bitops.h>
#include <linux/fs.h>
#include <linux/mm_types.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>

#include "core/context.h"

/* A bit for each process ID, decided when the process is forked. NULL if there is no target. */
extern unsigned long *sp_target_set;

static inline bool sp_is_traced(const struct task_struct *task)
{
	return !sp_target_set || test_bit(task->tgid, sp_target_set);
}

/*
 * The process of process(PID), or NULL for 0; put_pid() lets go of it. It is not confused with a
 * later one of the same number. False after sp_refuse().
 */
bool sp_hold_process(int number, struct pid **process);

/* process(PID) means that process alone, whatever the target is. */
static inline bool sp_is_chosen(const struct pid *process, struct task_struct *task)
{
	return process ? task_tgid(task) == process : sp_is_traced(task);
}

/* False only if the address space is known to belong to others. */
bool sp_may_be_chosen(const struct pid *process, struct mm_struct *mm);

/* The program that runs there, for sp_is_probed_file(); or NULL. */
static inline struct inode *sp_executable_of(struct mm_struct *mm)
{
	struct inode *inode;
	struct file *file;

	rcu_read_lock();
	file = mm ? rcu_dereference(mm->exe_file) : NULL;
	inode = file ? d_real_inode(file->f_path.dentry) : NULL;
	rcu_read_unlock();
	return inode;
}

#endif
