/*
 * Finds a mapping of the current process in the kernel's own tree. A walk that meets a writer finds
 * nothing: what it does find is checked.
 */
#ifndef SP_BPF_VMA_TREE_H
#define SP_BPF_VMA_TREE_H

#include "bpf/task.h"

#define sp_member_word(c, address) sp_member(c, address, SP_WORD_SIZE)
#define sp_current_mm(c) sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_MM)

struct sp_tree_walk {
	u64 mm, address, node, area;
	u64 copied[16];		/* the start of a node */
};

#define sp_tree_walk_of(c) ((volatile struct sp_tree_walk *)sp_at(c, SP_TREE_WALK_AT))

sp_inline u64 sp_word_in(volatile void *words, u32 number)
{
	return SP_WORD_SIZE == 8 ? ((volatile u64 *)words)[number] : ((volatile u32 *)words)[number];
}

#ifdef SP_MM_STRUCT_MM_MT

enum { SP_MAPLE_LEAF = 1, SP_MAPLE_WITH_GAPS = 3 };

#define SP_MAPLE_NODE_SIZE 256
#define SP_MAPLE_PIVOTS (SP_MAPLE_RANGE_64_SLOT / SP_WORD_SIZE - 1)

/* The pivots follow the pointer to the parent. One of 0 ends a node that is not full. */
sp_inline void sp_descend(struct sp_lane *c, volatile struct sp_tree_walk *walk)
{
	u64 type = walk->node >> 3 & 0xf, node = walk->node & -SP_MAPLE_NODE_SIZE;
	u64 slots = type == SP_MAPLE_WITH_GAPS ? SP_MAPLE_ARANGE_64_SLOT : SP_MAPLE_RANGE_64_SLOT;
	u64 is_before = -1;

	bpf_probe_read_kernel((void *)walk->copied, SP_MAPLE_RANGE_64_SLOT, node);
	walk->area = 0;
	sp_unrolled for (u32 i = 1; i <= SP_MAPLE_PIVOTS; i++) {
		is_before &= sp_below_mask(sp_word_in(walk->copied, i) - 1, walk->address - 1);
		walk->area += is_before & SP_WORD_SIZE;
	}
	walk->node = sp_member_word(c, node + slots + sp_least(walk->area, slots - SP_WORD_SIZE));
	walk->area = type == SP_MAPLE_LEAF ? walk->node : 0;
	if (type == SP_MAPLE_LEAF)
		walk->node = 0;
}

#define SP_TREE_ROOT (SP_MM_STRUCT_MM_MT + SP_MAPLE_TREE_MA_ROOT)
#define SP_MOST_LEVELS 10

#else /* A red-black tree, whose nodes have a parent, a right child and a left one. */

sp_inline void sp_descend(struct sp_lane *c, volatile struct sp_tree_walk *walk)
{
	walk->area = walk->node - SP_VM_AREA_STRUCT_VM_RB;
	if (walk->address >= sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_END))
		walk->node = sp_member_word(c, walk->node + SP_WORD_SIZE);
	else if (walk->address < sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_START))
		walk->node = sp_member_word(c, walk->node + 2 * SP_WORD_SIZE);
	else
		walk->node = 0;
}

#define SP_TREE_ROOT SP_MM_STRUCT_MM_RB
#define SP_MOST_LEVELS 40

#endif

/* The address of the struct vm_area_struct that holds `address`, or 0. */
sp_inline u64 sp_vma_at(struct sp_lane *c, u64 address)
{
	volatile struct sp_tree_walk *walk = sp_tree_walk_of(c);

	walk->address = address;
	walk->mm = sp_current_mm(c);
	walk->node = walk->mm ? sp_member_word(c, walk->mm + SP_TREE_ROOT) : 0;
	walk->area = 0;
	sp_rolled for (int i = 0; i < SP_MOST_LEVELS && walk->node; i++)
		sp_descend(c, walk);
	if (!walk->area || sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_MM) != walk->mm ||
	    walk->address < sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_START) ||
	    walk->address >= sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_END))
		return 0;
	return walk->area;
}

#endif
