/*
 * A handler holds its uprobe's lock, so one that placed a probe itself could deadlock with another.
 * It has a worker do that, and waits for a limited time.
 */
#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "module/arch/arch.h"
#include "module/compat/uprobes.h"
#include "module/event.h"
#include "module/user/probed_files.h"
#include "module/user/return_addresses.h"
#include "module/sites.h"
#include "module/tasks/target_set.h"
#include "core/sites/return_address.h"
#include "core/sites/user_roles.h"

#define TABLE_BITS 10
#define MOST_PLACES 65536

struct place {
	struct sp_uprobe uprobe;
	struct hlist_node in_table;
	struct work_struct work;
	struct file *file;
	loff_t offset;			/* of the return address, which the uprobe may lie beyond */
	struct timespec64 ctime;	/* of the contents that were examined */
	bool is_examined;
};

/* Nothing leaves the table until the run is over. */
static DEFINE_HASHTABLE(places, TABLE_BITS);
static DEFINE_MUTEX(lock);
static DECLARE_WAIT_QUEUE_HEAD(waiters);
static u32 place_count;
static bool follows_target;

static atomic_long_t unseen;
static const struct sp_site *unseen_site;

void sp_count_unseen_returns(const struct sp_site *site, int count)
{
	if (count > 0)
		WRITE_ONCE(unseen_site, site);
	atomic_long_add(count, &unseen);
}

static bool is_unchanged(const struct place *place)
{
	struct timespec64 ctime = inode_get_ctime(place->uprobe.inode);

	return timespec64_equal(&ctime, &place->ctime);
}

static bool is_ready(const struct place *place)
{
	return smp_load_acquire(&place->is_examined) && is_unchanged(place);
}

/* No breakpoint goes into a file that has been overwritten since. */
static bool wants_breakpoint(struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	return is_unchanged(container_of(consumer, struct place, uprobe.consumer)) &&
	       (!follows_target || sp_may_be_chosen(NULL, mm));
}

static int on_hit(sp_unused struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	sp_at_return_address(registers);
	return 0;
}

/* The kernel wants the same from every probe on an instruction, and this may be a mark's. */
static loff_t counter_offset_at(const struct sp_uprobe *uprobe)
{
	for (u32 i = 0; i < sp_user_site_count; i++) {
		const struct sp_user_site *site = &sp_user_sites[i];

		if (site->file_offset == uprobe->offset && sp_is_probed_file(site->object, uprobe->inode))
			return site->counter_offset;
	}
	return 0;
}

/* It reads the file, since the process may have breakpoints there. */
static void examine(struct work_struct *work)
{
	struct place *place = container_of(work, struct place, work);
	struct sp_uprobe *uprobe = &place->uprobe;
	loff_t start = place->offset - SP_CODE_BEFORE;
	u8 code[SP_CODE_AROUND];
	int detour = -1;

	if (is_ready(place))
		return;
	WRITE_ONCE(place->is_examined, false);
	if (uprobe->is_registered) {
		sp_unregister_uprobe(uprobe);
		sp_wait_for_uprobes();
	}
	place->ctime = inode_get_ctime(uprobe->inode);
	if (start >= 0 && kernel_read(place->file, code, sizeof(code), &start) == sizeof(code))
		detour = sp_return_detour(SP_KERNEL_MACHINE, place->offset, code);
	if (detour >= 0) {
		uprobe->offset = place->offset + detour;
		uprobe->counter_offset = counter_offset_at(uprobe);
		sp_register_uprobe(uprobe);
	}
	smp_store_release(&place->is_examined, true);
	wake_up_all(&waiters);
}

static struct place *find(struct inode *inode, loff_t offset)
{
	struct place *place;

	rcu_read_lock();
	hash_for_each_possible_rcu(places, place, in_table, (u32)offset)
		if (place->offset == offset && place->uprobe.inode == inode)
			break;
	rcu_read_unlock();
	return place;
}

static struct place *add(struct file *file, loff_t offset)
{
	struct place *place;

	mutex_lock(&lock);
	place = find(file_inode(file), offset);
	if (!place && place_count < MOST_PLACES && (place = kzalloc(sizeof(*place), GFP_KERNEL))) {
		place->uprobe.consumer.handler = on_hit;
		place->uprobe.consumer.filter = wants_breakpoint;
		place->uprobe.inode = file_inode(file);
		place->offset = offset;
		place->file = get_file(file);
		INIT_WORK(&place->work, examine);
		hash_add_rcu(places, &place->in_table, (u32)offset);
		place_count++;
	}
	mutex_unlock(&lock);
	return place;
}

/* NULL where the kernel writes no breakpoints, as in generated code. */
static struct place *place_at(unsigned long address)
{
	const unsigned long tested = VM_EXEC | VM_WRITE | VM_MAYSHARE | VM_HUGETLB;
	struct place *place = NULL;
	struct vm_area_struct *area;

	mmap_read_lock(current->mm);
	area = find_vma(current->mm, address);
	if (area && area->vm_start <= address && area->vm_file && (area->vm_flags & tested) == VM_EXEC) {
		loff_t offset = address - area->vm_start + ((loff_t)area->vm_pgoff << PAGE_SHIFT);

		place = find(file_inode(area->vm_file), offset) ?: add(area->vm_file, offset);
	}
	mmap_read_unlock(current->mm);
	return place;
}

/* The process may have mapped another file there since it was last seen. */
static bool has_breakpoint(unsigned long address)
{
	uprobe_opcode_t opcode;

	return !get_user(opcode, (uprobe_opcode_t __user *)address) && opcode == UPROBE_SWBP_INSN;
}

static bool place_uprobe(unsigned long address)
{
	static unsigned long recent[1 << TABLE_BITS];
	unsigned long tag = address + hash_long(current->tgid, BITS_PER_LONG);
	unsigned long *remembered = &recent[hash_long(tag, TABLE_BITS)];
	struct place *place;

	if (READ_ONCE(*remembered) == tag && has_breakpoint(address))
		return true;
	place = place_at(address);
	if (place && unlikely(!is_ready(place))) {
		queue_work(system_dfl_wq, &place->work);
		if (wait_event_killable_timeout(waiters, is_ready(place),
						msecs_to_jiffies(SP_LONGEST_PLACING_MS)) <= 0)
			return false;
	}
	if (!place || !place->uprobe.is_registered)
		return false;
	WRITE_ONCE(*remembered, tag);
	return true;
}

bool (*sp_probe_return_address)(unsigned long address) = place_uprobe;

static bool arm(void)
{
	follows_target = sp_session.target;
	for (u32 i = 0; i < sp_user_site_count; i++)
		follows_target &= !sp_user_sites[i].pid;
	return true;
}

static void disarm(void)
{
	struct hlist_node *next;
	struct place *place;
	int bucket;

	hash_for_each(places, bucket, place, in_table) {
		cancel_work_sync(&place->work);
		sp_unregister_uprobe(&place->uprobe);
	}
	if (place_count)
		sp_wait_for_uprobes();
	hash_for_each_safe(places, bucket, next, place, in_table) {
		fput(place->file);
		kfree(place);
	}
	if (atomic_long_read(&unseen) > 0)
		sp_warn_while_arming(SP_UNSEEN_RETURNS, (u64)atomic_long_read(&unseen),
				     unseen_site->function, "");
}

const struct sp_family sp_return_address_family = { .arm = arm, .disarm = disarm };
