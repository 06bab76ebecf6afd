/*
 * process.begin, .end, .thread.begin and .thread.end. A process begins when it is forked, when it
 * calls exec, or when the run finds it already there. Only what has begun can end.
 */
#include <linux/kthread.h>
#include <linux/mmu_context.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/workqueue.h>

#include "module/tasks/target_set.h"
#include "module/tasks/task_finder.h"
#include "module/events/tracepoints.h"
#include "module/memory/vma_tree.h"

struct linux_binprm;

void (*sp_after_process_begin)(const struct sp_identity *identity, struct task_struct *task);

/* Handlers run under it, so a process's events come once each and in their order. */
static DEFINE_RAW_SPINLOCK(lock);

static bool is_running(void)
{
	return smp_load_acquire(&sp_session.running);
}

static struct sp_task_record *begin_process(struct task_struct *leader,
					    const struct sp_identity *identity)
{
	sp_announce(SP_TASK_BEGIN, identity, leader, NULL);
	if (sp_after_process_begin)
		sp_after_process_begin(identity, leader);
	return sp_add_task(leader->tgid, identity);
}

/* Begins whichever of the task and its process has not begun. */
static void adopt(struct task_struct *task, const struct sp_identity *identity)
{
	struct sp_task_record *process =
		sp_find_task(task->tgid) ?: begin_process(task->group_leader, identity);
	bool wants_threads = sp_has_sites(SP_TASK_THREAD_BEGIN) || sp_has_sites(SP_TASK_THREAD_END);

	if (!process || !wants_threads || thread_group_leader(task) || sp_find_task(task->pid) ||
	    !sp_add_task(task->pid, &process->identity))
		return;
	process->threads++;
	sp_announce(SP_TASK_THREAD_BEGIN, &process->identity, task, NULL);
}

static void end_thread(struct sp_task_record *process, pid_t id)
{
	struct sp_task_record *thread = id == process->id ? NULL : sp_find_task(id);

	if (!thread)
		return;
	sp_announce(SP_TASK_THREAD_END, &thread->identity, current, NULL);
	sp_remove_task(thread);
	process->threads--;
}

static void end_process(struct sp_task_record *process)
{
	sp_announce(SP_TASK_END, &process->identity, current->group_leader, NULL);
	sp_remove_task(process);
}

static void on_fork(sp_unused void *data, sp_unused struct task_struct *parent,
		    struct task_struct *child)
{
	struct sp_identity identity;

	if (!is_running() || !child->mm)
		return;
	if (!(sp_own_identity(&identity) ? sp_inherit(child, &identity) : sp_identify(child, &identity)))
		return;
	raw_spin_lock(&lock);
	adopt(child, &identity);
	raw_spin_unlock(&lock);
}

/* By now the other threads are gone, and this one has the ID of the process. */
static void on_exec(sp_unused void *data, struct task_struct *task, pid_t old_id,
		    sp_unused struct linux_binprm *program)
{
	struct sp_task_record *process;
	struct sp_identity identity;
	bool is_selected;

	if (!is_running())
		return;
	is_selected = sp_identify(task, &identity);
	raw_spin_lock(&lock);
	process = sp_find_task(task->tgid);
	if (process) {
		end_thread(process, old_id);
		end_process(process);
	}
	if (is_selected)
		adopt(task, &identity);
	raw_spin_unlock(&lock);
}

/* A process ends with the last of its threads, which need not be the first. */
static void on_exit(sp_unused void *data, struct task_struct *task SP_EXIT_GROUP_DEAD)
{
	struct sp_task_record *process;

	raw_spin_lock(&lock);
	process = sp_find_task(task->tgid);
	if (process) {
		end_thread(process, task->pid);
		if (!process->threads && !atomic_read(&task->signal->live))
			end_process(process);
	}
	raw_spin_unlock(&lock);
}

static struct sp_hook hooks[] = {
	SP_HOOK(sched_process_exit, on_exit),
	SP_HOOK(sched_process_exec, on_exec),
	SP_HOOK(sched_process_fork, on_fork),
};

/* The command of -c is a copy of the runner until it calls exec. */
static bool is_waiting_command(struct task_struct *task)
{
	return task->tgid == sp_session.target && (task->flags & PF_FORKNOEXEC) &&
	       rcu_dereference(task->real_parent)->tgid == sp_session.runner;
}

/* The build-id is read from the page cache, which may have dropped it. */
static void touch_executable(struct mm_struct *mm)
{
	struct sp_vma code;
	char byte;

	if (sp_vma_at(mm->start_code, &code))
		(void)!copy_from_user(&byte, (char __user *)(code.start - (long)code.offset), 1);
}

/* This thread borrows the task's address space, so that handlers can read its memory. */
static void discover(struct task_struct *task)
{
	struct mm_struct *mm = get_task_mm(task);
	struct sp_identity identity;

	if (!mm)
		return;
	kthread_use_mm(mm);
	if (sp_selects_by_build_id())
		touch_executable(mm);
	raw_spin_lock(&lock);
	/* Whatever it does after this test, its hook waits for the lock. */
	if (READ_ONCE(task->mm) == mm && !(READ_ONCE(task->flags) & PF_EXITING) &&
	    sp_identify(task, &identity))
		adopt(task, &identity);
	raw_spin_unlock(&lock);
	kthread_unuse_mm(mm);
	mmput(mm);
}

/* Takes a reference to each of them, if there is room for all. Returns how many there are. */
static u32 list_tasks(struct task_struct **tasks, u32 room)
{
	struct task_struct *process, *task;
	u32 count = 0;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if ((task->flags & PF_KTHREAD) || is_waiting_command(task))
			continue;
		if (count < room)
			tasks[count] = task;
		count++;
	}
	for (u32 i = 0; count <= room && i < count; i++)
		get_task_struct(tasks[i]);
	rcu_read_unlock();
	return count;
}

static void discover_all(sp_unused struct work_struct *work)
{
	struct task_struct **tasks = NULL;
	u32 room = 0, count;

	while ((count = list_tasks(tasks, room)) > room) {
		kvfree(tasks);
		room = 2 * count;
		tasks = kvmalloc_array(room, sizeof(*tasks), GFP_KERNEL);
		if (!tasks) {
			sp_count_missed(count);
			return;
		}
	}
	for (u32 i = 0; i < count; i++) {
		discover(tasks[i]);
		put_task_struct(tasks[i]);
		cond_resched();
	}
	kvfree(tasks);
}

static void begin(void)
{
	static DECLARE_WORK(discovery, discover_all);

	queue_work(system_dfl_wq, &discovery);
	flush_work(&discovery);
}

static void disarm(void)
{
	for (u32 i = 0; i < ARRAY_SIZE(hooks); i++)
		sp_detach_hook(&hooks[i]);
	sp_wait_for_hooks();
	sp_destroy_task_table();
	sp_destroy_selectors();
}

static bool arm(void)
{
	bool armed = sp_create_selectors() && sp_create_task_table();

	for (u32 i = 0; armed && i < ARRAY_SIZE(hooks); i++)
		armed = sp_attach_hook(&hooks[i]);
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_task_family = { .arm = arm, .begin = begin, .disarm = disarm };
