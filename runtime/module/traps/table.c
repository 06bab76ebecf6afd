/* A run's traps, and how they get into a process and out of it again. */
#include <linux/file.h>
#include <linux/oom.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "module/compat/compat.h"
#include "module/traps/catcher.h"
#include "module/traps/code_cursor.h"
#include "module/traps/trap.h"
#include "module/user/file_mappers.h"
#include "module/user/run_bits.h"
#include "core/platform.h"
#include "core/session.h"

#define FEWEST_BUCKETS 256

struct sp_trap **sp_trap_buckets;
u32 sp_trap_bucket_mask;
atomic_t sp_trap_generation, sp_lost_traps;

/* A process's mmap lock may be held outside it, and never inside. */
static DEFINE_MUTEX(lock);
static struct sp_trapped_file *files;
static bool is_withdrawn;

static struct sp_trapped_file *new_file(struct file *opened, struct inode *inode)
{
	struct sp_trapped_file *file = kzalloc(sizeof(*file), GFP_KERNEL);
	int bit = file ? sp_claim_bit(inode, SP_TRAP_CLAIMS, SP_MOST_TRAPPING_RUNS, &file->claim) : -1;

	if (bit < 0) {
		kfree(file);
		return NULL;
	}
	file->run = BIT(bit);
	file->file = get_file(opened);
	file->inode = inode;
	file->next = files;
	smp_store_release(&files, file);
	return file;
}

struct sp_trapped_file *sp_trapped_file_for(struct file *opened, struct inode *inode)
{
	struct sp_trapped_file *file;

	mutex_lock(&lock);
	for (file = files; file && file->inode != inode; file = file->next)
		;
	file = is_withdrawn ? NULL : file ?: new_file(opened, inode);
	mutex_unlock(&lock);
	return file;
}

void sp_add_trap(struct sp_trapped_file *file, struct sp_trap *trap)
{
	struct sp_trap **bucket = sp_trap_bucket(trap->offset);

	mutex_lock(&lock);
	trap->file = file;
	trap->is_retired = is_withdrawn;
	trap->next_in_bucket = *bucket;
	trap->next_in_file = file->traps;
	if (trap->offset != SP_NO_OFFSET)
		smp_store_release(bucket, trap);
	smp_store_release(&file->traps, trap);
	mutex_unlock(&lock);
}

static u32 original_of(const struct sp_displaced *displaced)
{
	return displaced->is_thumb ? displaced->original & 0xffff : displaced->original;
}

bool sp_place_trap(struct sp_code_cursor *cursor, const struct sp_trap *trap, unsigned long address)
{
	const struct sp_displaced *displaced = trap->displaced;
	u32 size = sp_trap_size(displaced->is_thumb), bits, runs;

	if (READ_ONCE(trap->is_retired) || !sp_read_code(cursor, address, size, &bits))
		return false;
	runs = sp_runs_of(bits, displaced->is_thumb);
	if (runs & trap->file->run)
		return true;
	if (!runs && bits != original_of(displaced))
		return false;
	atomic_inc(&sp_trap_generation);
	return sp_write_code(cursor, address, size, sp_trap_for(displaced, runs | trap->file->run));
}

struct file *sp_file_for_trap_at(u32 address, u32 *offset)
{
	struct vm_area_struct *area = find_vma(current->mm, address);

	if (!area || area->vm_start > address || !area->vm_file ||
	    !sp_may_take_traps(area, file_inode(area->vm_file)))
		return NULL;
	*offset = address - area->vm_start + (area->vm_pgoff << PAGE_SHIFT);
	return area->vm_file;
}

bool sp_place_trap_here(const struct sp_trap *trap, u32 address)
{
	struct sp_code_cursor cursor = { current->mm };
	struct file *file;
	bool is_placed;
	u32 offset;

	mmap_write_lock(cursor.mm);
	file = sp_file_for_trap_at(address, &offset);
	is_placed = file && file_inode(file) == trap->file->inode && offset == trap->offset &&
		    sp_place_trap(&cursor, trap, address);
	sp_finish_code(&cursor);
	mmap_write_unlock(cursor.mm);
	return is_placed;
}

/* Tells whether it was there. A page with a trap is the process's own, so it can be read. */
static bool remove_trap(struct sp_code_cursor *cursor, const struct sp_trap *trap, unsigned long address)
{
	const struct sp_displaced *displaced = trap->displaced;
	u32 size = sp_trap_size(displaced->is_thumb), bits, runs;

	if (!sp_read_code(cursor, address, size, &bits))
		return false;
	runs = sp_runs_of(bits, displaced->is_thumb);
	if (!(runs & trap->file->run))
		return false;
	runs &= ~trap->file->run;
	sp_write_code(cursor, address, size, runs ? sp_trap_for(displaced, runs) : original_of(displaced));
	return true;
}

static bool is_still_wanted(const struct sp_trap *retired)
{
	const struct sp_trap *trap = sp_first_trap(retired->file->inode, retired->offset);

	while (trap && READ_ONCE(trap->is_retired))
		trap = sp_next_trap(trap);
	return trap;
}

/* Whatever has become of the mapping's permissions. Without a copied page it has no anon_vma. */
static bool clear_area(struct sp_code_cursor *cursor, const struct sp_trapped_file *file,
		       const struct vm_area_struct *area)
{
	bool changed = false;

	if (!area->anon_vma)
		return false;
	for (const struct sp_trap *trap = smp_load_acquire(&file->traps); trap; trap = trap->next_in_file) {
		unsigned long address = sp_address_in(area, trap->offset);

		if (address && trap->is_retired && !is_still_wanted(trap))
			changed |= remove_trap(cursor, trap, address);
	}
	return changed;
}

/* If the mapping has changed since it was listed, a child that is not listed may have the old one. */
static bool clear_mapper(const struct sp_mapper *mapper, const void *data)
{
	const struct sp_trapped_file *file = data;
	struct sp_code_cursor cursor = { mapper->mm };
	struct vm_area_struct *area;
	bool changed = false;

	mmap_write_lock(cursor.mm);
	if (!check_stable_address_space(cursor.mm)) {
		area = find_vma(cursor.mm, mapper->start);
		changed = !area || !sp_maps_privately(area, file->inode) ? !(mapper->flags & VM_MAYSHARE) :
			  clear_area(&cursor, file, area) || area->vm_start != mapper->start ||
			  area->vm_end - area->vm_start != mapper->size;
	}
	sp_finish_code(&cursor);
	mmap_write_unlock(cursor.mm);
	return changed;
}

struct removal {
	struct work_struct work;
	const struct sp_trapped_file *file;
};

static void clear_everywhere(struct work_struct *work)
{
	const struct sp_trapped_file *file = container_of(work, struct removal, work)->file;

	while (sp_sweep_mappers(file->inode, NULL, clear_mapper, file))
		cond_resched();
}

/* A worker does it, since a runner that has been killed can get no page. */
void sp_remove_retired_traps(const struct sp_trapped_file *file)
{
	struct removal removal = { .file = file };

	INIT_WORK_ONSTACK(&removal.work, clear_everywhere);
	queue_work(system_dfl_wq, &removal.work);
	flush_work(&removal.work);
	destroy_work_on_stack(&removal.work);
}

void sp_withdraw_traps(void)
{
	struct sp_trapped_file *file;

	mutex_lock(&lock);
	is_withdrawn = true;
	for (file = files; file; file = file->next)
		for (struct sp_trap *trap = file->traps; trap; trap = trap->next_in_file)
			WRITE_ONCE(trap->is_retired, true);
	mutex_unlock(&lock);
	for (file = files; file; file = file->next)
		sp_remove_retired_traps(file);
	sp_wait_for_trapped_threads();
}

void sp_destroy_traps(void)
{
	sp_withdraw_traps();
	sp_stop_catching();
	while (files) {
		struct sp_trapped_file *file = files;

		files = file->next;
		while (file->traps) {
			struct sp_trap *trap = file->traps;

			file->traps = trap->next_in_file;
			kfree(trap);
		}
		sp_release_bit(file->claim);
		fput(file->file);
		kfree(file);
	}
	sp_platform_free(sp_trap_buckets);
}

bool sp_create_traps(void)
{
	u32 count = roundup_pow_of_two(max_t(u32, 2 * sp_user_site_count, FEWEST_BUCKETS));

	sp_trap_buckets = sp_platform_allocate(count * sizeof(*sp_trap_buckets));
	sp_trap_bucket_mask = count - 1;
	if (!sp_trap_buckets)
		return sp_refuse(ENOMEM, "cannot allocate the user-space probes");
	return sp_start_catching();
}
