/* Probes on the instructions of programs and libraries. */
#include <linux/slab.h>

#include "module/compat/uprobes.h"
#include "module/user/probed_files.h"
#include "module/sites.h"
#include "module/traps/code_cursor.h"
#include "module/traps/trap.h"
#include "module/user/site_processes.h"
#include "module/user/user_frame.h"
#include "core/values/buffer.h"

struct user_probe {
	struct sp_uprobe uprobe;
	const struct sp_user_site *site;
	struct sp_probed_file *file;
	struct pid *process;
};

#ifdef CONFIG_ARM
/*
 * Another tracer's uprobe on ARM-state code takes the place of a trap. So such a trap has a uprobe
 * too, which asks for no breakpoint, but fires at any that is there and keeps it.
 */
#define needs_uprobe(site) (!(site)->displaced || !(site)->displaced->is_thumb)

static bool has_breakpoint(const struct sp_uprobe *uprobe, struct mm_struct *mm)
{
	struct sp_code_cursor cursor = { mm };
	bool is_found = false;
	u32 bits;

	for (struct vm_area_struct *area = find_vma(mm, 0); area; area = find_vma(mm, area->vm_end))
		if (sp_maps_privately(area, uprobe->inode) && sp_address_in(area, uprobe->offset) &&
		    sp_read_code(&cursor, sp_address_in(area, uprobe->offset), sizeof(bits), &bits))
			is_found |= sp_is_uprobe_breakpoint(bits);
	sp_finish_code(&cursor);
	return is_found;
}
#else
#define needs_uprobe(site) (!(site)->displaced)
#define has_breakpoint(uprobe, mm) false
#endif

static const struct user_probe *probe_of(struct uprobe_consumer *consumer)
{
	return container_of(consumer, struct user_probe, uprobe.consumer);
}

static const struct sp_user_site *site_of(struct uprobe_consumer *consumer)
{
	return probe_of(consumer)->site;
}

static bool is_traced(struct uprobe_consumer *consumer)
{
	return sp_fires_here(site_of(consumer), probe_of(consumer)->process);
}

static bool wants_breakpoint(struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	const struct user_probe *probe = probe_of(consumer);

	return sp_may_fire_in(probe->process, mm) && sp_contents_are_same(&probe->file->contents) &&
	       (!probe->site->displaced || has_breakpoint(&probe->uprobe, mm));
}

static int on_hit(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	if (is_traced(consumer))
		sp_fire_at(site_of(consumer), registers);
	return 0;
}

static int on_other_role(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	const struct sp_user_site *site = site_of(consumer);

	if (is_traced(consumer))
		site->on_hit(site, registers);
	return 0;
}

static bool place(struct user_probe *probe, const struct sp_user_site *site,
		  struct sp_probed_file *file)
{
	struct sp_uprobe *uprobe = &probe->uprobe;
	int error;

	probe->site = site;
	probe->file = file;
	probe->process = sp_site_processes[site - sp_user_sites];
	uprobe->consumer.filter = wants_breakpoint;
	uprobe->inode = file->inode;
	uprobe->offset = site->file_offset;
	uprobe->counter_offset = site->counter_offset;
	uprobe->consumer.handler = site->on_hit ? on_other_role : on_hit;

	sp_note_instruction(&file->contents, site->file_offset);
	error = sp_register_uprobe(uprobe);
	return !error || sp_refuse(-error, "the kernel refused a probe at address %#x of %s; "
					   "check that the file is on a local file system, and that no "
					   "other tracer probes that place with another semaphore",
				   SP_NUMBER(site->address),
				   SP_STRING(sp_c_string(sp_user_objects[site->object].path)));
}

static bool place_in(struct sp_probed_file *file)
{
	u32 count = 0;

	for (u32 i = 0; i < sp_user_site_count; i++)
		count += sp_user_sites[i].object == file->number && needs_uprobe(&sp_user_sites[i]);
	if (!count)
		return true;
	file->probes = kvcalloc(count, sizeof(*file->probes), GFP_KERNEL);
	if (!file->probes)
		return sp_refuse(ENOMEM, "cannot allocate the user-space probes");

	/* The kernel calls the newest consumer first, and probes should run in the script's order. */
	for (u32 i = sp_user_site_count; i--;)
		if (sp_user_sites[i].object == file->number && needs_uprobe(&sp_user_sites[i]) &&
		    !place(&file->probes[file->probe_count++], &sp_user_sites[i], file))
			return false;
	return true;
}

static void remove_from(struct sp_probed_file *file)
{
	if (!file->probes)
		return;
	while (file->probe_count)
		sp_unregister_uprobe(&file->probes[--file->probe_count].uprobe);
	sp_wait_for_uprobes();
	kvfree(file->probes);
	file->probes = NULL;
}

static struct sp_file_client client = { .attach = place_in, .detach = remove_from };

static void disarm(void)
{
	sp_remove_file_client(&client);
}

static bool arm(void)
{
	bool armed = sp_add_file_client(&client);

	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_uprobe_family = { .arm = arm, .disarm = disarm };
