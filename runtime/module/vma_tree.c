#include <linux/delay.h>
#include <linux/sched.h>

#include "module/vma_tree.h"

#define ATTEMPTS 8

enum outcome { FOUND, NONE, DISTURBED };

/* Fails unless `area` is one of this process's, and holds still. */
static bool read_vma(struct mm_struct *mm, const struct vm_area_struct *area, struct sp_vma *vma)
{
	struct vm_area_struct copy;
	unsigned long start;

	if (copy_from_kernel_nofault(&copy, area, sizeof(copy)) || copy.vm_mm != mm)
		return false;
	*vma = (struct sp_vma){
		.start = copy.vm_start,
		.end = copy.vm_end,
		.flags = copy.vm_flags,
		.offset = (u64)copy.vm_pgoff << PAGE_SHIFT,
		.file = copy.vm_file,
		.operations = copy.vm_ops,
		.has_private_pages = copy.anon_vma,
#ifdef CONFIG_USERFAULTFD
		.has_userfaultfd = copy.vm_userfaultfd_ctx.ctx,
#endif
	};
	if (vma->file && !sp_peek(&vma->inode, &vma->file->f_inode))
		return false;
	smp_rmb();
	return sp_peek(&start, &area->vm_start) && start == vma->start && start < vma->end;
}

#if SP_HAVE_MAPLE_TREE

/*
 * The kernel's own readers start again whenever they meet a node that is being replaced, and so
 * would spin for ever in a handler that has interrupted the writer. Such a node still holds the
 * old tree, except that its first pivots link it into a list.
 */
#define OVERWRITTEN_PIVOTS 2
#define MOST_LEVELS 10
#define MOST_NODES 64
/* The last slot of a node that is not full holds two small numbers. */
#define LOWEST_POINTER 0x10000

struct walk {
	struct mm_struct *mm;
	unsigned long address;
	struct sp_vma *vma;
	u32 nodes;
};

static enum outcome examine(struct walk *walk, unsigned long entry, unsigned long last)
{
	if (!read_vma(walk->mm, (void *)entry, walk->vma) || walk->vma->start > last)
		return DISTURBED;
	return walk->vma->end > walk->address ? FOUND : NONE;
}

/* Goes through a node's slots in order. Pivots, each the last address of a slot, only save steps. */
static enum outcome visit(struct walk *walk, unsigned long encoded, unsigned long limit, u32 level)
{
	const struct maple_node *node = (void *)(encoded & ~MAPLE_NODE_MASK);
	enum maple_type type = encoded >> MAPLE_NODE_TYPE_SHIFT & MAPLE_NODE_TYPE_MASK;
	bool has_gaps = type == maple_arange_64;
	u32 slots = has_gaps ? MAPLE_ARANGE64_SLOTS : MAPLE_RANGE64_SLOTS, first_trusted;
	unsigned long pivots[MAPLE_RANGE64_SLOTS] = { 0 }, parent, entry;

	if (level == MOST_LEVELS || ++walk->nodes > MOST_NODES ||
	    copy_from_kernel_nofault(pivots, has_gaps ? node->ma64.pivot : node->mr64.pivot,
				     (slots - 1) * sizeof(*pivots)))
		return DISTURBED;
	smp_rmb();
	if (!sp_peek(&parent, &node->parent))
		return DISTURBED;
	first_trusted = (parent & ~MAPLE_NODE_MASK) == (unsigned long)node ? OVERWRITTEN_PIVOTS : 0;

	for (u32 slot = 0; slot < slots; slot++) {
		bool is_trusted = slot >= first_trusted;
		unsigned long last = is_trusted && (pivots[slot] || !slot) ? pivots[slot] : limit;
		enum outcome outcome = NONE;

		if (last < walk->address)
			continue;
		if (!sp_peek(&entry, has_gaps ? &node->ma64.slot[slot] : &node->mr64.slot[slot]))
			return DISTURBED;
		if (entry >= LOWEST_POINTER)
			outcome = type == maple_leaf_64 ? examine(walk, entry, last) :
							  visit(walk, entry, last, level + 1);
		if (outcome != NONE || (is_trusted && last >= limit))
			return outcome;
	}
	return NONE;
}

static enum outcome search(struct mm_struct *mm, unsigned long address, struct sp_vma *vma)
{
	void *root = rcu_dereference_raw(mm->mm_mt.ma_root);
	struct walk walk = { .mm = mm, .address = address, .vma = vma };

	return xa_is_internal(root) ? visit(&walk, (unsigned long)root, ULONG_MAX, 0) : NONE;
}

#else /* A red-black tree, and a list in the order of addresses. */

#define MOST_LEVELS 48
#define MOST_NEIGHBOURS 1024

/* During a rotation this may miss a whole subtree. */
static const struct vm_area_struct *near(struct mm_struct *mm, unsigned long address)
{
	const struct rb_node *node = READ_ONCE(mm->mm_rb.rb_node);
	const struct vm_area_struct *area = NULL;
	unsigned long start, end;

	for (u32 level = 0; node && level < MOST_LEVELS; level++) {
		area = rb_entry(node, struct vm_area_struct, vm_rb);
		if (!sp_peek(&end, &area->vm_end))
			break;
		if (end > address && (!sp_peek(&start, &area->vm_start) || start <= address))
			break;
		if (!sp_peek(&node, end > address ? &node->rb_left : &node->rb_right))
			break;
	}
	return area;
}

/* The list has the last word. */
static enum outcome search(struct mm_struct *mm, unsigned long address, struct sp_vma *vma)
{
	const struct vm_area_struct *area = near(mm, address) ?: READ_ONCE(mm->mmap);
	unsigned long end = 0;

	for (u32 steps = 0; area && steps < MOST_NEIGHBOURS; steps++) {
		if (!read_vma(mm, area, vma))
			return DISTURBED;
		if (vma->start <= address && address < vma->end)
			return FOUND;
		if (!sp_peek(&area, vma->end <= address ? &area->vm_next : &area->vm_prev))
			return DISTURBED;
		if (vma->end <= address)
			continue;
		if (area && !sp_peek(&end, &area->vm_end))
			return DISTURBED;
		if (!area || end <= address)
			return FOUND;
	}
	return area ? DISTURBED : NONE;
}

#endif

bool sp_next_vma(unsigned long address, struct sp_vma *vma)
{
	struct mm_struct *mm = current->mm;

	for (u32 attempt = 0; mm && attempt < ATTEMPTS; attempt++) {
		enum outcome outcome = search(mm, address, vma);

		if (outcome != DISTURBED)
			return outcome == FOUND;
		udelay(1);
	}
	return false;
}
