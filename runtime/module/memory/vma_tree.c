#include <linux/delay.h>
#include <linux/sched.h>

#include "module/memory/vma_tree.h"

#if SP_HAVE_MAPLE_TREE
#define SP_MM_STRUCT_MM_MT offsetof(struct mm_struct, mm_mt)
#define SP_MAPLE_TREE_MA_ROOT offsetof(struct maple_tree, ma_root)
#define SP_MAPLE_RANGE_64_SLOT offsetof(struct maple_range_64, slot)
#define SP_MAPLE_ARANGE_64_SLOT offsetof(struct maple_arange_64, slot)
#else
#define SP_MM_STRUCT_MM_RB offsetof(struct mm_struct, mm_rb)
#define SP_MM_STRUCT_MMAP offsetof(struct mm_struct, mmap)
#define SP_VM_AREA_STRUCT_VM_RB offsetof(struct vm_area_struct, vm_rb)
#define SP_VM_AREA_STRUCT_VM_START offsetof(struct vm_area_struct, vm_start)
#define SP_VM_AREA_STRUCT_VM_END offsetof(struct vm_area_struct, vm_end)
#define SP_VM_AREA_STRUCT_VM_NEXT offsetof(struct vm_area_struct, vm_next)
#define SP_VM_AREA_STRUCT_VM_PREV offsetof(struct vm_area_struct, vm_prev)
#endif

#include "core/stacks/vma_walk_state.h"

#define ATTEMPTS 8

struct search {
	struct sp_vma_walk walk;
	struct sp_vma *vma;
};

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

/* These and the next two functions are what core/stacks/vma_walk.h asks for. */
#define SP_MOST_VMA_STEPS 1024
#define sp_vma_context struct search
#define sp_vma_walk_of(search) (&(search)->walk)

static bool sp_read_tree(sp_unused struct search *search, void *to, unsigned long from, size_t size)
{
	bool has_copied = !copy_from_kernel_nofault(to, (const void *)from, size);

	smp_rmb();
	return has_copied;
}

static bool sp_read_area(struct search *search)
{
	struct sp_vma_walk *walk = &search->walk;

	if (!read_vma((void *)walk->mm, (void *)walk->area, search->vma))
		return false;
	walk->start = search->vma->start;
	walk->end = search->vma->end;
	return true;
}

#include "core/stacks/vma_walk.h"

#if SP_HAVE_MAPLE_TREE
static_assert(SP_MAPLE_LEAF == (int)maple_leaf_64 && SP_MAPLE_WITH_GAPS == (int)maple_arange_64 &&
	      SP_MAPLE_NODE_SIZE == MAPLE_NODE_MASK + 1 && SP_MOST_PIVOTS == MAPLE_RANGE64_SLOTS &&
	      sp_maple_type(MAPLE_NODE_TYPE_MASK << MAPLE_NODE_TYPE_SHIFT) == MAPLE_NODE_TYPE_MASK);
#endif

bool sp_next_vma(unsigned long address, struct sp_vma *vma)
{
	struct search search;

	search.vma = vma;
	search.walk.mm = (unsigned long)current->mm;
	search.walk.address = address;
	for (u32 attempt = 0; search.walk.mm && attempt < ATTEMPTS; attempt++) {
		enum sp_vma_outcome outcome = sp_search_vmas(&search);

		if (outcome != SP_VMA_DISTURBED)
			return outcome == SP_VMA_FOUND;
		udelay(1);
	}
	return false;
}
