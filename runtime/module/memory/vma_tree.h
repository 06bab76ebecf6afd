/*
 * Reads the kernel's tree of a process's mappings without its lock, which a handler cannot wait
 * for: see core/stacks/vma_walk.h. A mapping that another thread is changing at that very moment is seen
 * as it was, as it will be, or not at all; any other is always seen.
 */
#ifndef SP_VMA_TREE_H
#define SP_VMA_TREE_H

#include <linux/mm.h>

#include "module/compat/compat.h"

/* Copies from a structure that may be freed at any moment. False if it is gone altogether. */
#define sp_peek(to, from) (!copy_from_kernel_nofault(to, from, sizeof(*(to))))

struct sp_vma {
	unsigned long start, end, flags;
	u64 offset;
	const struct file *file;	/* these three are for comparing and for sp_peek() */
	const struct inode *inode;
	const struct vm_operations_struct *operations;	/* NULL for private anonymous memory */
	bool has_private_pages;		/* or it may have: some part has been written to */
	bool has_userfaultfd;
};

/* The first mapping of the current process that ends above `address`, if there is one. */
bool sp_next_vma(unsigned long address, struct sp_vma *vma);

static inline bool sp_vma_at(unsigned long address, struct sp_vma *vma)
{
	return sp_next_vma(address, vma) && vma->start <= address;
}

#define sp_for_each_vma(vma, from, to) \
	for ((vma)->end = (from); (vma)->end < (to) && sp_next_vma((vma)->end, vma) && (vma)->start < (to);)

static inline bool sp_is_vdso(const struct sp_vma *vma)
{
	return !vma->file && vma->start == sp_vdso_of(current->mm);
}

#endif
