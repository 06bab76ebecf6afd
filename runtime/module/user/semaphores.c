/*
 * The semaphores that the kernel cannot be left to count: see elf/loading.py.
 *
 * A run sets a bit of its own in the high byte, rather than adding 1. Setting and clearing a bit
 * can be repeated, and fork and dlclose copy and discard it with the rest of the data. So nothing
 * has to be remembered about any process, and no race with one can leave a count wrong.
 *
 * It is set as a process maps the file's data: see load_hook.h. Probes on the file's start-up code
 * stand in where that hook cannot be had.
 */
#include <linux/highmem.h>
#include <linux/oom.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "module/compat/uprobes.h"
#include "module/event.h"
#include "module/user/file_mappers.h"
#include "module/user/load_hook.h"
#include "module/user/run_bits.h"
#include "module/user/probed_files.h"
#include "module/sites.h"
#include "module/tasks/target_set.h"
#include "core/values/buffer.h"

/* Other tracers count in the low byte, and the kernel takes the top bit for a sign. */
#define FIRST_BIT 8
#define BIT_COUNT 7

#define MAX_SWEEPS 16

struct starter {
	struct sp_uprobe uprobe;
	const struct sp_code_place *place;
	const struct guarded *file;
};

struct guarded {
	const struct sp_semaphore_set *set;
	struct inode *inode;
	struct sp_file_contents *contents;
	dev_t claim;
	u32 bit;
	struct starter starters[SP_MAX_STARTERS];
	struct list_head link;
};

/* The file as one process has loaded it. */
struct instance {
	struct mm_struct *mm;
	unsigned long load_bias;
};

static LIST_HEAD(raised);
static DEFINE_MUTEX(raised_lock);

static bool is_ours(const struct sp_semaphore *semaphore)
{
	return !SP_HAVE_UPROBE_COUNTER || !semaphore->suits_kernel;
}

static bool is_wanted(const struct guarded *file, struct mm_struct *mm)
{
	return !sp_session.target || !file->set->follows_target || sp_may_be_chosen(NULL, mm);
}

static bool holds(struct vm_area_struct *area, struct inode *inode, unsigned long address,
		  unsigned long file_offset)
{
	return area && area->vm_start <= address && area->vm_file &&
	       file_inode(area->vm_file) == inode &&
	       (area->vm_flags & (VM_WRITE | VM_SHARED)) == VM_WRITE &&
	       address - area->vm_start + (area->vm_pgoff << PAGE_SHIFT) == file_offset;
}

/* Tells whether the bit differed. Without FOLL_WRITE it only looks, and so copies no page. */
static bool update_bit(struct mm_struct *mm, unsigned long address, u32 bit, bool value, int flags)
{
	struct page *page;
	unsigned long *words;
	bool differs;

	if (sp_get_remote_page(mm, address, flags, &page) != 1)
		return false;
	bit += offset_in_page(address) * BITS_PER_BYTE;
	words = kmap(page);
	differs = test_bit(bit, words) != value;
	if (differs && flags & FOLL_WRITE) {
		assign_bit(bit, words, value);
		set_page_dirty_lock(page);
	}
	kunmap(page);
	put_page(page);
	return differs;
}

/* Tells whether any of them changed. The lock keeps the file in place from check to write. */
static bool set_all(const struct guarded *file, struct instance instance, bool value)
{
	const struct sp_semaphore_set *set = file->set;
	bool changed = false;

	if (value && !is_wanted(file, instance.mm))
		return false;
	mmap_read_lock(instance.mm);
	for (u32 i = 0; i < set->count && !check_stable_address_space(instance.mm); i++) {
		const struct sp_semaphore *semaphore = &set->semaphores[i];
		unsigned long address = instance.load_bias + semaphore->address;

		if (is_ours(semaphore) &&
		    holds(find_vma(instance.mm, address), file->inode, address, semaphore->file_offset) &&
		    update_bit(instance.mm, address, file->bit, value, 0))
			changed |= update_bit(instance.mm, address, file->bit, value, FOLL_WRITE);
	}
	mmap_read_unlock(instance.mm);
	return changed;
}

struct setting {
	const struct guarded *file;
	bool value;
};

static bool set_in_mapper(const struct sp_mapper *mapper, const void *data)
{
	const struct setting *setting = data;
	const struct sp_code_place *code = &setting->file->set->code;
	unsigned long at = code->file_offset - mapper->offset;

	return mapper->flags & VM_EXEC && at < mapper->size &&
	       set_all(setting->file, (struct instance){ mapper->mm, mapper->start + at - code->address },
		       setting->value);
}

static bool sweep(const struct guarded *file, const struct mm_struct *only, bool value)
{
	return sp_sweep_mappers(file->inode, only, set_in_mapper, &(struct setting){ file, value });
}

/* A process may fork just before its turn, which leaves the child for the next sweep. */
static void set_everywhere(const struct guarded *file, bool value)
{
	/* In another build, that address is not a semaphore's. */
	if (!sp_contents_are_same(file->contents))
		return;
	for (int sweeps = 0; sweeps < MAX_SWEEPS && sweep(file, NULL, value); sweeps++)
		;
}

static void on_data_mapped(void)
{
	struct guarded *file;

	mutex_lock(&raised_lock);
	list_for_each_entry(file, &raised, link)
		if (is_wanted(file, current->mm) && sp_contents_are_same(file->contents))
			sweep(file, current->mm, true);
	mutex_unlock(&raised_lock);
}

static int on_start(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	struct starter *starter = container_of(consumer, struct starter, uprobe.consumer);
	unsigned long load_bias = instruction_pointer(registers) - starter->place->address;

	set_all(starter->file, (struct instance){ current->mm, load_bias }, true);
	return 0;
}

static bool wants_breakpoint(struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	const struct guarded *file = container_of(consumer, struct starter, uprobe.consumer)->file;

	return is_wanted(file, mm) && sp_contents_are_same(file->contents);
}

static bool claim_bit(struct guarded *file)
{
	int number = sp_claim_bit(file->inode, SP_SEMAPHORE_CLAIMS, BIT_COUNT, &file->claim);

	file->bit = FIRST_BIT + number;
	return number >= 0;
}

static int place_starters(struct guarded *file)
{
	int error = 0;

	for (u32 i = 0; !error && i < file->set->starter_count; i++) {
		struct starter *starter = &file->starters[i];

		starter->file = file;
		starter->place = &file->set->starters[i];
		starter->uprobe.inode = file->inode;
		starter->uprobe.offset = starter->place->file_offset;
		starter->uprobe.consumer.handler = on_start;
		starter->uprobe.consumer.filter = wants_breakpoint;
		sp_note_instruction(file->contents, starter->uprobe.offset);
		error = sp_register_uprobe(&starter->uprobe);
	}
	return error;
}

static bool take_charge(struct sp_probed_file *probed, const struct sp_semaphore_set *set)
{
	const char *path = sp_user_objects[set->object].path;
	bool is_needed = false;
	struct guarded *file;
	int error;

	for (u32 i = 0; i < set->count; i++)
		is_needed |= is_ours(&set->semaphores[i]);
	if (!is_needed)
		return true;
	if (!sp_start_load_hook(on_data_mapped) && !set->starter_count)
		return sp_refuse(0, "this kernel cannot raise the semaphores of %s, which runs no code "
				    "as it is loaded; link it with the usual start files",
				 SP_STRING(sp_c_string(path)));

	file = probed->semaphores = kzalloc(sizeof(*file), GFP_KERNEL);
	if (!file)
		return sp_refuse(ENOMEM, "cannot allocate the semaphores");
	INIT_LIST_HEAD(&file->link);
	file->set = set;
	file->inode = probed->inode;
	file->contents = &probed->contents;
	if (!claim_bit(file))
		return sp_refuse(EBUSY, "%d other runs have raised the semaphores of %s, which is the "
					"limit; end one of them",
				 SP_NUMBER(BIT_COUNT), SP_STRING(sp_c_string(path)));
	error = place_starters(file);
	if (error)
		return sp_refuse(-error, "the kernel refused a probe on the start-up code of %s; "
					 "check that the file is on a local file system",
				 SP_STRING(sp_c_string(path)));
	mutex_lock(&raised_lock);
	list_add(&file->link, &raised);
	mutex_unlock(&raised_lock);
	set_everywhere(file, true);
	return true;
}

static bool attach(struct sp_probed_file *probed)
{
	for (u32 i = 0; i < sp_semaphore_set_count; i++)
		if (sp_semaphore_sets[i].object == probed->number)
			return take_charge(probed, &sp_semaphore_sets[i]);
	return true;
}

static void detach(struct sp_probed_file *probed)
{
	struct guarded *file = probed->semaphores;

	if (!file)
		return;
	mutex_lock(&raised_lock);
	list_del(&file->link);
	mutex_unlock(&raised_lock);
	for (u32 i = 0; i < SP_MAX_STARTERS; i++)
		sp_unregister_uprobe(&file->starters[i].uprobe);
	sp_wait_for_uprobes();
	if (file->claim) {
		set_everywhere(file, false);
		sp_release_bit(file->claim);
	}
	kfree(file);
	probed->semaphores = NULL;
}

static struct sp_file_client client = { .attach = attach, .detach = detach };

static void disarm(void)
{
	sp_stop_load_hook();
	sp_remove_file_client(&client);
}

static bool arm(void)
{
	bool armed = sp_add_file_client(&client);

	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_semaphore_family = { .arm = arm, .disarm = disarm };
