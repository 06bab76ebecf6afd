/*
 * raise(). With interrupts off, the probed code may hold a lock that sending a signal takes. The
 * signal then goes as soon as they are on again, which is before the task is back in user space.
 * With PREEMPT_RT that lock sleeps, which no handler may, so there the signal always waits.
 */
#include <linux/irq_work.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "module/event.h"
#include "module/memory/guru.h"

struct delayed_signal {
	struct irq_work work;
	struct task_struct *task;	/* NULL while this is free */
	int signal;
};

static struct delayed_signal delayed[256];

static void send_delayed(struct irq_work *work)
{
	struct delayed_signal *entry = container_of(work, struct delayed_signal, work);
	struct task_struct *task = entry->task;

	send_sig(entry->signal, task, 1);
	smp_store_release(&entry->task, NULL);
	put_task_struct(task);
}

static bool delay(struct task_struct *task, int signal)
{
	for (struct delayed_signal *entry = delayed; entry < delayed + ARRAY_SIZE(delayed); entry++) {
		if (cmpxchg(&entry->task, NULL, task))
			continue;
		get_task_struct(task);
		entry->signal = signal;
		irq_work_queue(&entry->work);
		return true;
	}
	return false;
}

void sp_send_signal(struct sp_context *c, s64 signal)
{
	struct task_struct *task = sp_task(c);

	if (signal < 0 || signal > _NSIG)
		sp_fail(c, "there is no signal %d", SP_NUMBER(signal));
	else if (task->flags & PF_KTHREAD)
		sp_fail(c, "a kernel thread cannot be sent a signal");
	else if (!sp_found_interrupts_masked(c) && !IS_ENABLED(CONFIG_PREEMPT_RT))
		send_sig(signal, task, 1);
	else if (!delay(task, signal))
		sp_fail(c, "too many signals are waiting to be sent");
}

static bool prepare(void)
{
	for (u32 i = 0; i < ARRAY_SIZE(delayed); i++)
		init_irq_work(&delayed[i].work, send_delayed);
	return true;
}

static void wait_for_delayed(void)
{
	for (u32 i = 0; i < ARRAY_SIZE(delayed); i++)
		irq_work_sync(&delayed[i].work);
}

const struct sp_family sp_signal_family = {
	.arm = prepare,
	.disarm = wait_for_delayed,
	.unload = wait_for_delayed,
};
