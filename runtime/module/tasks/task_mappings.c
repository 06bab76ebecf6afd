/*
 * process.mmap and process.munmap. Before a call, whatever it may unmap is announced as going.
 * After it, whatever is in the range that it has filled, or has failed to empty, is announced as
 * new. So the two always add up to what the process has, and need no memory between them.
 */
#include <linux/mman.h>

#include "module/events/syscall_frame.h"
#include "module/tasks/task_finder.h"
#include "module/events/tracepoints.h"
#include "module/memory/vma_tree.h"
#include "module/traps/slots.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

enum call { OTHER, MMAP, MUNMAP, MREMAP, ATTACH, DETACH };

/* In the order of translator/probes/user/tasks.py. */
struct values {
	u64 address, length, offset, protection;
};

static enum call call_of_32_bit_program(long number)
{
	if (number == (IS_ENABLED(CONFIG_X86) ? 397 : 305))
		return ATTACH;
	if (number == (IS_ENABLED(CONFIG_X86) ? 398 : 306))
		return DETACH;
	/* i386 and ARM agree on these. */
	return number == 192 ? MMAP : number == 91 ? MUNMAP : number == 163 ? MREMAP : OTHER;
}

static enum call call_of(long number)
{
	if (sp_is_32_bit_call())
		return call_of_32_bit_program(number);
#ifdef CONFIG_64BIT
	return number == __NR_mmap ? MMAP : number == __NR_munmap ? MUNMAP :
	       number == __NR_mremap ? MREMAP : number == __NR_shmat ? ATTACH :
	       number == __NR_shmdt ? DETACH : OTHER;
#else
	return OTHER;
#endif
}

/* The calls for shared memory give no length. Each attachment has a file of its own. */
static unsigned long attached_length(unsigned long start)
{
	struct sp_vma first, vma;
	unsigned long end = start;

	if (!sp_vma_at(start, &first) || !first.file)
		return 0;
	while (sp_vma_at(end, &vma) && vma.file == first.file)
		end = vma.end;
	return end - start;
}

/* A tracer has made that mapping, and the program has not. */
static bool is_slot_area(const struct sp_vma *vma)
{
	char name[sizeof(SP_SLOT_AREA_NAME)];
	const unsigned char *text;
	struct dentry *dentry;

	return vma->flags & VM_EXEC && sp_peek(&dentry, &vma->file->f_path.dentry) &&
	       sp_peek(&text, &dentry->d_name.name) && sp_peek(&name, text) &&
	       !memcmp(name, SP_SLOT_AREA_NAME, sizeof(name));
}

static void announce(enum sp_task_event event, const struct sp_identity *identity,
		     struct task_struct *task, unsigned long start, unsigned long length)
{
	unsigned long end = start + PAGE_ALIGN(length);
	struct sp_vma vma;

	if (!sp_has_sites(event) || !PAGE_ALIGNED(start))
		return;
	sp_for_each_vma(&vma, start, end) {
		unsigned long from = max(start, vma.start);
		struct values values = {
			.address = from,
			.length = min(end, vma.end) - from,
			.offset = (vma.file ? vma.offset : 0) + (from - vma.start),
			/* These flags have the values of PROT_READ, PROT_WRITE and PROT_EXEC. */
			.protection = vma.flags & (VM_READ | VM_WRITE | VM_EXEC),
		};

		if (vma.file ? !is_slot_area(&vma) : sp_is_vdso(&vma))
			sp_announce(event, identity, task, (const u64 *)&values);
	}
}

static void announce_all(const struct sp_identity *identity, struct task_struct *task)
{
	announce(SP_TASK_MMAP, identity, task, 0, PAGE_MASK);
}

static void announce_replaced(enum sp_task_event event, const struct sp_identity *identity,
			      enum call call, const u64 *arguments)
{
	u64 flags = arguments[3];

	if (call == MUNMAP || (call == MREMAP && !(flags & MREMAP_DONTUNMAP)) ||
	    (call == MMAP && (flags & MAP_FIXED) && !(flags & MAP_FIXED_NOREPLACE)))
		announce(event, identity, current, arguments[0], arguments[1]);
	if (call == DETACH)
		announce(event, identity, current, arguments[0], attached_length(arguments[0]));
	if (call == MREMAP && (flags & MREMAP_FIXED))
		announce(event, identity, current, arguments[4], arguments[2]);
}

static void on_enter(sp_unused void *data, struct pt_regs *registers, long number)
{
	u64 arguments[SP_SYSCALL_ARGUMENTS];
	enum call call = call_of(number);
	struct sp_identity identity;

	if (call == OTHER || !sp_own_identity(&identity))
		return;
	sp_read_syscall_arguments(registers, arguments);
	announce_replaced(SP_TASK_MUNMAP, &identity, call, arguments);
}

static void on_exit(sp_unused void *data, struct pt_regs *registers, long result)
{
	enum call call = call_of(sp_returning_syscall(registers));
	s64 address = sp_syscall_result(result);
	u64 arguments[SP_SYSCALL_ARGUMENTS];
	struct sp_identity identity;

	if (call == OTHER || !sp_own_identity(&identity))
		return;
	sp_read_syscall_arguments(registers, arguments);
	if (address < 0)
		announce_replaced(SP_TASK_MMAP, &identity, call, arguments);
	else if (call == ATTACH)
		announce(SP_TASK_MMAP, &identity, current, address, attached_length(address));
	else if (call == MMAP || call == MREMAP)
		announce(SP_TASK_MMAP, &identity, current, address, arguments[call == MMAP ? 1 : 2]);
}

static struct sp_hook enter_hook = SP_HOOK(sys_enter, on_enter);
static struct sp_hook exit_hook = SP_HOOK(sys_exit, on_exit);

/* The task finder is disarmed after this, and waits for these hooks with its own. */
static void disarm(void)
{
	sp_detach_hook(&enter_hook);
	sp_detach_hook(&exit_hook);
}

static bool arm(void)
{
	bool armed = (!sp_has_sites(SP_TASK_MUNMAP) || sp_attach_hook(&enter_hook)) &&
		     (!sp_has_sites(SP_TASK_MMAP) || sp_attach_hook(&exit_hook));

	sp_after_process_begin = announce_all;
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_task_mapping_family = { .arm = arm, .disarm = disarm };
