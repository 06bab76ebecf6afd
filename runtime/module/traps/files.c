/*
 * Puts the script's traps into each process that maps a probed file.
 *
 * An anchor is a uprobe whose filter always declines, so the kernel decodes and writes nothing. But
 * it calls the filter for each process that has that code mapped, and at each later exec or dlopen.
 * The filter may sleep, and has the process's mmap lock for writing.
 */
#include <linux/slab.h>

#include "module/compat/uprobes.h"
#include "module/event.h"
#include "module/traps/code_cursor.h"
#include "module/traps/trap.h"
#include "module/user/site_processes.h"
#include "core/values/buffer.h"

struct anchor {
	struct sp_uprobe uprobe;
	struct attachment *attachment;
};

/* The traps of one of the manifest's files. */
struct attachment {
	struct sp_probed_file *probed;
	struct sp_trapped_file *trapped;
	u32 trap_count;
	struct sp_trap **traps;
	struct anchor anchors[];
};

/* Another tracer's uprobe serves this run too: see user/uprobes.c. */
static bool is_lost(struct sp_code_cursor *cursor, const struct sp_trap *trap, unsigned long address)
{
	u32 bits;

	if (READ_ONCE(trap->is_retired) || fatal_signal_pending(current))
		return false;
	return trap->displaced->is_thumb || !sp_read_code(cursor, address, sizeof(bits), &bits) ||
	       !sp_is_uprobe_breakpoint(bits);
}

static void place_in_area(struct sp_code_cursor *cursor, const struct attachment *attachment,
			  const struct vm_area_struct *area)
{
	const struct pid *asked = ERR_PTR(-ENOENT);
	bool is_wanted = false;

	for (u32 i = 0; i < attachment->trap_count; i++) {
		const struct sp_trap *trap = attachment->traps[i];
		unsigned long address = sp_address_in(area, trap->offset);

		if (trap->process != asked) {
			asked = trap->process;
			is_wanted = sp_may_fire_in(asked, cursor->mm);
		}
		if (is_wanted && address && !sp_place_trap(cursor, trap, address) &&
		    is_lost(cursor, trap, address))
			atomic_inc(&sp_lost_traps);
	}
}

static bool visit(struct uprobe_consumer *consumer, SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	const struct anchor *anchor = container_of(consumer, struct anchor, uprobe.consumer);
	const struct attachment *attachment = anchor->attachment;
	struct sp_code_cursor cursor = { mm };

	mmap_assert_write_locked(mm);
	if (!sp_contents_are_same(&attachment->probed->contents))
		return false;
	for (struct vm_area_struct *area = find_vma(mm, 0); area; area = find_vma(mm, area->vm_end))
		if (sp_may_take_traps(area, attachment->trapped->inode))
			place_in_area(&cursor, attachment, area);
	sp_finish_code(&cursor);
	return false;
}

static int never_hit(__always_unused struct uprobe_consumer *consumer,
		     __always_unused struct pt_regs *registers SP_UPROBE_COOKIE)
{
	return 0;
}

static bool is_trap_of(const struct sp_user_site *site, const struct sp_probed_file *probed)
{
	return site->object == probed->number && site->displaced;
}

/* The last to be added runs first. */
static bool add_traps(struct attachment *attachment, u32 count)
{
	attachment->traps = kvcalloc(count, sizeof(*attachment->traps), GFP_KERNEL);
	for (u32 i = sp_user_site_count; attachment->traps && i--;) {
		const struct sp_user_site *site = &sp_user_sites[i];
		struct sp_trap *trap;

		if (!is_trap_of(site, attachment->probed))
			continue;
		trap = kmalloc(sizeof(*trap), GFP_KERNEL);
		if (!trap)
			break;
		*trap = (struct sp_trap){
			.offset = site->file_offset, .displaced = site->displaced, .site = site,
			.process = sp_site_processes[i],
		};
		sp_note_instruction(&attachment->probed->contents, trap->offset);
		sp_add_trap(attachment->trapped, trap);
		attachment->traps[attachment->trap_count++] = trap;
	}
	return attachment->trap_count == count || sp_refuse(ENOMEM, "cannot allocate the user-space probes");
}

static int drop_anchors(struct attachment *attachment)
{
	struct inode *inode = attachment->probed->inode;
	int error = 0;

	for (u32 i = 0; !error && i < sp_trap_anchor_count; i++) {
		struct anchor *anchor = &attachment->anchors[i];

		if (sp_trap_anchors[i].object != attachment->probed->number)
			continue;
		anchor->attachment = attachment;
		anchor->uprobe.inode = inode;
		/* The end of the last page, where other tracers have no probe whose filter could come first. */
		anchor->uprobe.offset = min_t(loff_t, round_up(sp_trap_anchors[i].file_offset, SZ_4K),
					      round_down(i_size_read(inode), 4)) - 4;
		anchor->uprobe.consumer.handler = never_hit;
		anchor->uprobe.consumer.filter = visit;
		error = sp_register_uprobe(&anchor->uprobe);
	}
	return error;
}

static bool attach(struct sp_probed_file *probed)
{
	const char *path = sp_user_objects[probed->number].path;
	struct attachment *attachment;
	u32 count = 0;
	int error;

	for (u32 i = 0; i < sp_user_site_count; i++)
		count += is_trap_of(&sp_user_sites[i], probed);
	if (!count)
		return true;
	attachment = kzalloc(struct_size(attachment, anchors, sp_trap_anchor_count), GFP_KERNEL);
	if (!attachment)
		return sp_refuse(ENOMEM, "cannot allocate the user-space probes");
	probed->traps = attachment;
	attachment->probed = probed;
	attachment->trapped = sp_trapped_file_for(probed->file, probed->inode);
	if (!attachment->trapped)
		return sp_refuse(EBUSY, "%d other runs have probes in %s, which is the limit for 32-bit ARM "
					"code; end one of them",
				 SP_NUMBER(SP_MOST_TRAPPING_RUNS), SP_STRING(sp_c_string(path)));
	if (!add_traps(attachment, count))
		return false;
	error = drop_anchors(attachment);
	return !error || sp_refuse(-error, "the kernel refused a probe in %s; check that the file is on a "
					   "local file system", SP_STRING(sp_c_string(path)));
}

static void detach(struct sp_probed_file *probed)
{
	struct attachment *attachment = probed->traps;

	if (!attachment)
		return;
	for (u32 i = 0; i < attachment->trap_count; i++)
		WRITE_ONCE(attachment->traps[i]->is_retired, true);
	for (u32 i = 0; i < sp_trap_anchor_count; i++)
		sp_unregister_uprobe(&attachment->anchors[i].uprobe);
	sp_wait_for_uprobes();
	if (attachment->trapped)
		sp_remove_retired_traps(attachment->trapped);
	kvfree(attachment->traps);
	kfree(attachment);
	probed->traps = NULL;
}

static struct sp_file_client client = { .attach = attach, .detach = detach };

static void disarm(void)
{
	sp_remove_file_client(&client);
	sp_destroy_traps();
	if (atomic_read(&sp_lost_traps))
		sp_warn_while_arming("%d of the probes could not be kept in a process, so hits may have "
				     "been missed: a debugger had the instruction, or the process had "
				     "no memory to spare",
				     atomic_read(&sp_lost_traps));
}

static bool arm(void)
{
	bool armed = sp_create_traps() && sp_add_file_client(&client);

	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_trap_family = { .arm = arm, .disarm = disarm, .unload = sp_end_trial };
