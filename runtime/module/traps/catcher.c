/*
 * An undefined instruction leads to force_sig_fault(), in the thread's own context. A kprobe there
 * sends the kernel to take_trap() instead, which may sleep. If that finds no trap, the thread runs
 * the instruction again, and this time gets its signal.
 */
#include <linux/delay.h>
#include <linux/hash.h>
#include <linux/kprobes.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "module/arch/arch.h"
#include "module/compat/compat.h"
#include "module/event.h"
#include "module/traps/catcher.h"
#include "module/traps/slots.h"
#include "module/traps/steps.h"
#include "module/traps/trap.h"
#include "core/output.h"

/* In kprobe.offset, which the kernel has no use for once the probe is registered. */
#define CATCHER_VERSION 0x73700001
#define NOTE_BITS 6

/* Only one kprobe can divert a call. So that run serves the others, which share its list. */
struct catcher {
	struct kprobe kprobe;
	atomic_t users;
	void (*serve)(struct sp_hit *hit);
};

static struct catcher catcher;

/* Threads that have found no trap at an address, and none has been placed since. */
static u32 notes[1 << NOTE_BITS];

#define note_of_thread() notes[hash_32(current->pid, NOTE_BITS)]

static u32 note_for(u32 address, u32 generation)
{
	return hash_32(hash_32(address + (u32)current->start_time, 32) + generation, 32) ^ current->pid;
}

static struct catcher *hold_other_run(u32 index)
{
	struct catcher *found = NULL;
	struct kprobe *each;

	rcu_read_lock();
	list_for_each_entry_rcu(each, &catcher.kprobe.list, list) {
		if (READ_ONCE(each->offset) == CATCHER_VERSION && !index--) {
			found = container_of(each, struct catcher, kprobe);
			atomic_inc(&found->users);
			break;
		}
	}
	rcu_read_unlock();
	return found;
}

/* Runs come and go meanwhile, but each takes its bit from the hit. False if none knew the trap. */
static noinline bool serve_with_others(struct sp_hit *hit)
{
	struct catcher *other, *last_served = NULL;
	u32 index = 0;

	while (hit->runs && (other = hold_other_run(index++))) {
		u32 runs = hit->runs;

		other->serve(hit);
		if (hit->runs != runs) {
			/* hit->displaced is now in its module. */
			swap(other, last_served);
			index = 0;
		}
		if (other)
			atomic_dec(&other->users);
	}
	if (hit->displaced)
		sp_resume(hit);
	if (last_served)
		atomic_dec(&last_served->users);
	return hit->displaced;
}

static int take_trap(void)
{
	struct sp_hit hit = { .registers = current_pt_regs() };
	u32 address = instruction_pointer(hit.registers), generation;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *area;

	mmap_read_lock(mm);
	generation = atomic_read(&sp_trap_generation);
	area = find_vma(mm, address);
	if (area && area->vm_file) {
		hit.inode = file_inode(area->vm_file);
		hit.offset = address - area->vm_start + (area->vm_pgoff << PAGE_SHIFT);
	}
	mmap_read_unlock(mm);

	hit.runs = sp_runs_at(address, sp_status(hit.registers) & SP_THUMB_STATE);
	sp_serve_hit(&hit);
	if (likely(hit.displaced && !hit.runs))
		sp_resume(&hit);
	else if (!serve_with_others(&hit))
		WRITE_ONCE(note_of_thread(), note_for(address, generation));
	atomic_dec(&catcher.users);
	return 0;
}

static int divert(struct pt_regs *registers, void *function)
{
	atomic_inc(&catcher.users);
	instruction_pointer_set(registers, (unsigned long)function & ~1UL);
	return 1;
}

/* Its parameters are the signal, its code, and the address. */
static int on_fault(__always_unused struct kprobe *kprobe, struct pt_regs *registers)
{
	const unsigned long *arguments = (unsigned long *)registers;
	struct pt_regs *program = current_pt_regs();
	u32 address = instruction_pointer(program), note = READ_ONCE(note_of_thread()), origin;

	if (!current->mm || !sp_is_arm32_process())
		return 0;
	if ((int)arguments[0] == SIGILL && (int)arguments[1] == ILL_ILLOPC && (u32)arguments[2] == address &&
	    (likely(!note) || note != note_for(address, atomic_read(&sp_trap_generation))))
		return divert(registers, take_trap);
	/* A program's handler must see a displaced instruction fault where it belongs. */
	origin = sp_origin_of_slot(address);
	if (origin)
		instruction_pointer_set(program, origin);
	return 0;
}

/* An optimised kprobe could not divert, and one with this handler is never optimised. */
static void stay_unoptimised(__always_unused struct kprobe *kprobe, __always_unused struct pt_regs *registers,
			     __always_unused unsigned long flags)
{
}

typedef ssize_t writer(struct file *file, const char __user *text, size_t size, loff_t *position);

static struct kprobe switch_probe;
static bool is_switched_off;

/* Stands in for the write to debugfs's kprobes/enabled, after which a trap would kill. */
static ssize_t write_switch(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	struct sp_context *c;
	bool stays_on;
	ssize_t result = kstrtobool_from_user(text, size, &stays_on) ?: (ssize_t)size;

	if (result >= 0 && !stays_on) {
		sp_withdraw_traps();
		if ((c = sp_enter(NULL, false))) {
			sp_give_up(c, "kprobes were switched off in debugfs, and probes in 32-bit ARM programs "
				      "need them; write 1 to /sys/kernel/debug/kprobes/enabled", NULL);
			sp_flush(c);
			sp_leave(c, false);
		} else {
			atomic_inc(&sp_lost_traps);
		}
		WRITE_ONCE(is_switched_off, true);
		result = ((writer *)switch_probe.addr)(file, text, size, position);
	}
	atomic_dec(&catcher.users);
	return result;
}

static int on_switch(__always_unused struct kprobe *kprobe, struct pt_regs *registers)
{
	return READ_ONCE(is_switched_off) ? 0 : divert(registers, write_switch);
}

static struct kprobe switch_probe = {
	.symbol_name = "write_enabled_file_bool",
	.pre_handler = on_switch,
	.post_handler = stay_unoptimised,
};

static struct catcher catcher = {
	.kprobe.symbol_name = "force_sig_fault",
	.kprobe.pre_handler = on_fault,
	.kprobe.post_handler = stay_unoptimised,
	.serve = sp_serve_hit,
};

/* While kprobes are switched off, the kernel registers one and does not place it. */
static bool is_placed(const struct kprobe *kprobe)
{
	const void *code = (void *)((unsigned long)kprobe->addr & ~1UL);

	if (IS_ENABLED(CONFIG_THUMB2_KERNEL))
		return *(u16 *)code == 0xde18 || *(u16 *)code == 0xf7f0;
	return *(u32 *)code != (u32)kprobe->opcode;
}

static void wait_for_users(void)
{
	while (atomic_read(&catcher.users))
		msleep(1);
}

bool sp_start_catching(void)
{
	int error = IS_ENABLED(CONFIG_DEBUG_FS) ? register_kprobe(&switch_probe) : 0;

	if (!error)
		error = register_kprobe(&catcher.kprobe);
	if (error)
		return sp_refuse(-error, "the kernel refused the kprobes that catch the probes of 32-bit ARM "
					 "programs; check that it has CONFIG_KALLSYMS=y");
	WRITE_ONCE(catcher.kprobe.offset, CATCHER_VERSION);
	return is_placed(&catcher.kprobe) ||
	       sp_refuse(0, "kprobes are switched off, and probes in 32-bit ARM programs need them; "
			    "write 1 to /sys/kernel/debug/kprobes/enabled");
}

void sp_stop_catching(void)
{
	struct kprobe *probes[] = { &catcher.kprobe, &switch_probe };

	if (READ_ONCE(catcher.kprobe.offset) == CATCHER_VERSION) {
		/* Its users need it in the kernel's list, so first there must be no new ones. */
		disable_kprobe(&catcher.kprobe);
		WRITE_ONCE(catcher.kprobe.offset, 0);
		synchronize_rcu();
		wait_for_users();
	}
	unregister_kprobes(probes, ARRAY_SIZE(probes));
	wait_for_users();
	/* The last of them may have been preempted on its way out of this module. */
	if (IS_ENABLED(CONFIG_PREEMPTION))
		synchronize_rcu_tasks();
}
