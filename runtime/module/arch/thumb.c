#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "module/compat/uprobes.h"
#include "module/control.h"
#include "module/user/return_addresses.h"
#include "module/arch/thumb.h"

#ifdef CONFIG_ARM

#define REVIEW_INTERVAL (HZ / 4)
#define SETTLE_MS 20

struct guard {
	struct sp_uprobe uprobe;
	struct guard *next;
};

static struct guard *guards;

/* A task changes and frees these structures without a lock, so read them as if they might vanish. */
#define peek(value, field) (!copy_from_kernel_nofault(&(value), &(field), sizeof(value)))

/* The newest pending call, if the stack has been unwound past it to where an older one returns. */
static bool find_abandoned_call(struct pt_regs *registers, struct return_instance *newest)
{
	struct return_instance *first = current->utask->return_instances, older;

	if (!first || !peek(*newest, *first) || newest->stack >= registers->ARM_sp)
		return false;
	older = *newest;
	for (int depth = 0; depth < MAX_URETPROBE_DEPTH; depth++) {
		struct return_instance *next = older.next;

		if (!next || !peek(older, *next))
			break;
		if (older.stack == registers->ARM_sp)
			return true;
	}
	return false;
}

static int on_return(__always_unused struct uprobe_consumer *consumer,
		     __always_unused unsigned long function, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	struct return_instance call;

	if (!find_abandoned_call(registers, &call))
		sp_at_return_address(registers);
	return 0;
}

static void return_to_trampoline(struct pt_regs *registers)
{
	struct mm_struct *mm = current->mm;

	mmap_read_lock(mm);
	for (struct vm_area_struct *area = find_vma(mm, 0); area; area = find_vma(mm, area->vm_end)) {
		const char *name = area->vm_ops && area->vm_ops->name ? area->vm_ops->name(area) : NULL;

		if (name && !strcmp(name, "[uprobes]"))
			registers->ARM_pc = area->vm_start;
	}
	mmap_read_unlock(mm);
}

static int restore_state(__always_unused struct uprobe_consumer *consumer, unsigned long function,
			 struct pt_regs *registers SP_UPROBE_COOKIE)
{
	struct return_instance call;

	/* The next trap takes the next older call. */
	if (find_abandoned_call(registers, &call) && call.func == function &&
	    call.orig_ret_vaddr == registers->ARM_pc)
		return_to_trampoline(registers);
	if (registers->ARM_pc & 1) {
		registers->ARM_pc &= ~1UL;
		registers->ARM_cpsr |= PSR_T_BIT;
	}
	return 0;
}

static bool wants_breakpoint(__always_unused struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT __always_unused struct mm_struct *mm)
{
	return false;
}

int sp_use_trampoline(struct sp_uprobe *probe)
{
	struct guard *guard = kzalloc(sizeof(*guard), GFP_KERNEL);

	if (!guard)
		return -ENOMEM;
	probe->consumer.ret_handler = on_return;
	guard->uprobe.inode = probe->inode;
	guard->uprobe.offset = probe->offset;
	guard->uprobe.counter_offset = probe->counter_offset;
	guard->uprobe.consumer.ret_handler = restore_state;
	guard->uprobe.consumer.filter = wants_breakpoint;
	guard->next = guards;
	guards = guard;
	return sp_register_uprobe(&guard->uprobe);
}

/* A call needs a guard if its caller is Thumb code, or if a jump may skip from it to an older one. */
static bool needs_guard(struct task_struct *task)
{
	struct uprobe_task *state = READ_ONCE(task->utask);
	struct return_instance *first, call;

	if (!state || !peek(first, state->return_instances) || !first)
		return false;
	return !peek(call, *first) || (call.orig_ret_vaddr & 1) || call.next;
}

static bool any_task_needs_guard(void)
{
	struct task_struct *process, *thread;
	bool pending = false;

	rcu_read_lock();
	for_each_process_thread(process, thread)
		pending |= needs_guard(thread);
	rcu_read_unlock();
	return pending;
}

static void remove_guards(void)
{
	for (struct guard *guard = guards; guard; guard = guard->next)
		sp_unregister_uprobe(&guard->uprobe);
	sp_wait_for_uprobes();
	while (guards) {
		struct guard *guard = guards;

		guards = guard->next;
		kfree(guard);
	}
}

static void review(struct work_struct *work);
static DECLARE_DELAYED_WORK(review_work, review);

static void wait_for_review(void)
{
	cancel_delayed_work_sync(&review_work);
}

static void review(__always_unused struct work_struct *work)
{
	if (any_task_needs_guard()) {
		schedule_delayed_work(&review_work, REVIEW_INTERVAL);
		return;
	}
	remove_guards();
	module_put(THIS_MODULE);
}

void sp_retire_thumb_guards(void)
{
	if (!guards)
		return;
	/* A task that has just hit the breakpoint may not have recorded its return address yet. */
	msleep(SETTLE_MS);
	if (!any_task_needs_guard()) {
		remove_guards();
		return;
	}
	__module_get(THIS_MODULE);
	sp_before_unloading = wait_for_review;
	schedule_delayed_work(&review_work, REVIEW_INTERVAL);
}

#endif
