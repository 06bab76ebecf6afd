/*
 * Between a trap and the catcher, a thread can be preempted, or wait for a page. No kind of RCU
 * covers both. So this waits until each thread that last entered the kernel by an exception has got on.
 */
#include <linux/delay.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/smp.h>

#include "module/compat/compat.h"
#include "module/traps/catcher.h"

/* The numbers of task_state_index(). */
#define RUNNING 0
#define UNINTERRUPTIBLE 2

/* Far more than that path takes. */
#define ENOUGH_NS (2 * NSEC_PER_MSEC)
#define LONGEST_WAIT (10 * HZ)
#define BATCH 32

struct holdout {
	struct task_struct *thread;
	u64 ran_for;
};

/* Nothing keeps another thread's stack from being freed. */
static bool entered_by_exception(struct task_struct *thread)
{
	struct pt_regs *registers = task_pt_regs(thread);
	s32 call;

#ifdef CONFIG_ARM
	return !copy_from_kernel_nofault(&call, &registers->ARM_ORIG_r0, sizeof(call)) && call == -1;
#else
	return test_tsk_thread_flag(thread, TIF_32BIT) &&
	       !copy_from_kernel_nofault(&call, &registers->syscallno, sizeof(call)) && call == NO_SYSCALL;
#endif
}

static bool may_be_on_its_way(struct task_struct *thread)
{
	u32 state = task_state_index(thread);

	return (state == RUNNING || state == UNINTERRUPTIBLE) && !(thread->flags & (PF_KTHREAD | PF_EXITING)) &&
	       entered_by_exception(thread);
}

/* Keeps those with the lowest IDs above `after`, in order, and returns how many. */
static u32 find_holdouts(struct holdout *found, pid_t after)
{
	struct task_struct *process, *thread;
	u32 count = 0, at;

	rcu_read_lock();
	for_each_process_thread(process, thread) {
		if (thread->pid <= after || !may_be_on_its_way(thread))
			continue;
		for (at = count; at && found[at - 1].thread->pid > thread->pid; at--)
			found[at] = found[at - 1];
		found[at] = (struct holdout){ thread, thread->se.sum_exec_runtime };
		count = min(count + 1, (u32)BATCH);
	}
	for (at = 0; at < count; at++)
		get_task_struct(found[at].thread);
	rcu_read_unlock();
	return count;
}

void sp_wait_for_trapped_threads(void)
{
	unsigned long deadline = jiffies + LONGEST_WAIT;
	struct holdout found[BATCH + 1];
	pid_t last = 0;
	u32 count;

	/* A thread that has only just trapped will have saved its registers. */
	kick_all_cpus_sync();
	/* A virtual processor can be charged time in which it has not run. */
	if (IS_ENABLED(CONFIG_PREEMPTION))
		synchronize_rcu_tasks();
	while ((count = find_holdouts(found, last))) {
		for (struct holdout *each = found; each < found + count; each++) {
			while (may_be_on_its_way(each->thread) && time_before(jiffies, deadline) &&
			       each->thread->se.sum_exec_runtime - each->ran_for < ENOUGH_NS)
				msleep(1);
			last = each->thread->pid;
			put_task_struct(each->thread);
		}
	}
}
