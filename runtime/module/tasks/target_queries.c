#include <linux/pid_namespace.h>

#include "module/tasks/target_set.h"
#include "core/target_queries.h"

/* -1 if there is no such process. */
s64 sp_parent_of(sp_unused struct sp_context *c, s64 pid)
{
	struct task_struct *task;
	s64 parent = -1;

	rcu_read_lock();
	task = pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_TGID);
	if (task)
		parent = rcu_dereference(task->real_parent)->tgid;
	rcu_read_unlock();
	return parent;
}

/* A process's bit outlives it, until its number is used again. */
s64 sp_in_target_set(struct sp_context *c, s64 pid)
{
	return sp_target_set && pid > 0 && pid < PID_MAX_LIMIT && test_bit(pid, sp_target_set) &&
	       (pid == current->tgid || sp_parent_of(c, pid) >= 0);
}

s64 sp_next_in_target_set(struct sp_context *c, s64 pid)
{
	while (sp_target_set && pid >= 0 && pid < PID_MAX_LIMIT) {
		pid = find_next_bit(sp_target_set, PID_MAX_LIMIT, pid + 1);
		if (sp_in_target_set(c, pid))
			return pid;
	}
	return 0;
}
