#include <linux/pid_namespace.h>

#include "module/sites.h"
#include "module/tasks/target_set.h"
#include "module/events/tracepoints.h"
#include "core/platform.h"
#include "core/session.h"
#include "core/target_queries.h"

#define MOST_ANCESTORS 4096

unsigned long *sp_target_set;
static pid_t root;
static bool is_complete;

/* Good only for the processes that were there first: an orphan's ancestry is lost. */
static bool descends_from_target(struct task_struct *task)
{
	bool descends = false;

	rcu_read_lock();
	for (u32 i = 0; !descends && task->pid && i < MOST_ANCESTORS; i++) {
		descends = task->tgid == root;
		task = rcu_dereference(task->real_parent);
	}
	rcu_read_unlock();
	return descends;
}

/* Every new task passes here before it runs, so a bit needs no clearing at exit. */
static void on_fork(sp_unused void *data, struct task_struct *parent, struct task_struct *child)
{
	bool is_heir = (!smp_load_acquire(&is_complete) && descends_from_target(parent)) ||
		       sp_is_traced(parent);

	assign_bit(child->pid, sp_target_set, is_heir && thread_group_leader(child));
}

static struct sp_hook fork_hook = SP_HOOK(sched_process_fork, on_fork);

bool sp_hold_process(int number, struct pid **process)
{
	bool exists;

	*process = NULL;
	if (!number)
		return true;
	rcu_read_lock();
	exists = pid_task(find_vpid(number), PIDTYPE_TGID);
	if (exists)
		*process = find_get_pid(number);
	rcu_read_unlock();
	return *process || sp_refuse(0, SP_NO_SUCH_PROCESS, SP_NUMBER(number), SP_NUMBER(number));
}

/* A child has its address space before it has its bit. */
static bool is_or_will_be_chosen(const struct pid *process, struct task_struct *task)
{
	return sp_is_chosen(process, task) ||
	       (!process && sp_is_traced(rcu_dereference(task->real_parent)));
}

bool sp_may_be_chosen(const struct pid *process, struct mm_struct *mm)
{
	bool has_user = false, is_chosen = false;
	struct task_struct *task;

	/* Usually a process is mapping the file, into a space that it shares with no other. */
	if (mm == current->mm && sp_is_chosen(process, current))
		return true;
	if (mm == current->mm && atomic_read(&mm->mm_users) <= get_nr_threads(current))
		return false;

	rcu_read_lock();
	for_each_process(task) {
		if (READ_ONCE(task->mm) != mm)
			continue;
		has_user = true;
		is_chosen |= is_or_will_be_chosen(process, task);
	}
	rcu_read_unlock();
	return is_chosen || !has_user;
}

/* -x may name any of its threads. */
static pid_t process_of(pid_t id)
{
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(find_pid_ns(id, &init_pid_ns), PIDTYPE_PID);
	id = task ? task->tgid : id;
	rcu_read_unlock();
	return id;
}

static bool arm(void)
{
	struct task_struct *task;

	if (!sp_session.target)
		return true;
	root = process_of(sp_session.target);
	sp_target_set = sp_platform_allocate(BITS_TO_LONGS(PID_MAX_LIMIT) * sizeof(long));
	if (!sp_target_set)
		return sp_refuse(ENOMEM, "cannot allocate the set of traced processes");
	if (!sp_attach_hook(&fork_hook))
		return false;

	rcu_read_lock();
	for_each_process(task)
		if (descends_from_target(task))
			set_bit(task->tgid, sp_target_set);
	rcu_read_unlock();
	smp_store_release(&is_complete, true);
	return true;
}

static void disarm(void)
{
	sp_detach_hook(&fork_hook);
}

/* The wait takes a grace period, which need not hold up the end probes. */
static void unload(void)
{
	if (sp_target_set)
		sp_wait_for_hooks();
	sp_platform_free(sp_target_set);
}

const struct sp_family sp_target_set_family = { .arm = arm, .disarm = disarm, .unload = unload };
