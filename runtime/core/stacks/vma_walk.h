/*
 * Searches the kernel's tree of a process's mappings, without its lock, for the first mapping that
 * ends above an address. Every read is guarded against faults, every loop is bounded, and every
 * answer is checked against the mapping itself.
 *
 * BPF has no recursion, so the search is a series of steps on a struct sp_vma_walk. BPF and modules
 * share it. Each first defines the offsets of the kernel's members, such as SP_MM_STRUCT_MM_MT, and:
 *
 * sp_vma_context			the type of `c`
 * sp_vma_walk_of(c)			its struct sp_vma_walk
 * sp_read_tree(c, to, from, size)	copies before any later read does; false at a fault
 * sp_read_area(c)			sets the walk's `start` and `end` from its `area`; false unless
 *					that is a mapping of its `mm`
 * SP_MOST_VMA_STEPS			when to give up
 */
#ifndef SP_VMA_WALK_H
#define SP_VMA_WALK_H

#include "core/stacks/vma_walk_state.h"

/* After a fault it is 0, and the search counts as disturbed. */
sp_inline unsigned long sp_tree_word(sp_vma_context *c, unsigned long address)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);

	if (!sp_read_tree(c, &walk->word, address, sizeof(walk->word))) {
		walk->word = 0;
		walk->has_faulted = true;
	}
	return walk->word;
}

#ifdef SP_MM_STRUCT_MM_MT

enum { SP_MAPLE_LEAF = 1, SP_MAPLE_WITH_GAPS = 3 };

#define SP_MAPLE_NODE_SIZE 256UL
#define SP_OVERWRITTEN_PIVOTS 2
/* The last slot of a node that is not full holds two small numbers. */
#define SP_LOWEST_POINTER 0x10000

#define sp_maple_type(encoded) ((encoded) >> 3 & 0xf)
#define sp_maple_node(encoded) ((encoded) & -SP_MAPLE_NODE_SIZE)
#define sp_pivot(walk, slot) ((walk)->pivots[sp_masked(slot, SP_MOST_PIVOTS - 1)])

/* Makes the walk's `area`, a node that covers addresses up to `last`, the next to be visited. */
sp_inline void sp_push_node(sp_in_memory struct sp_vma_walk *walk)
{
	sp_in_memory struct sp_maple_place *place = &walk->path[sp_masked(walk->depth, SP_MAPLE_LEVELS - 1)];

	place->node = walk->area;
	place->limit = walk->last;
	place->slot = 0;
	walk->depth++;
}

sp_inline void sp_start_vma_walk(sp_vma_context *c)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);

	walk->area = sp_tree_word(c, walk->mm + SP_MM_STRUCT_MM_MT + SP_MAPLE_TREE_MA_ROOT);
	walk->last = -1;
	walk->depth = 0;
	if ((walk->area & 3) == 2)	/* as xa_is_internal() tests */
		sp_push_node(walk);
}

/*
 * Takes the node's next slot that may matter: its entry goes to `area`, and its last address to
 * `last`. Pivots only save steps, and one of 0 stands for the node's limit.
 *
 * The kernel's own readers start again whenever they meet a node that is being replaced, and so
 * would spin for ever in a handler that has interrupted the writer. Such a node is its own parent,
 * and still holds the old tree, except that its first pivots link it into a list.
 */
sp_inline void sp_take_slot(sp_vma_context *c, sp_in_memory struct sp_maple_place *place)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);
	const unsigned long word = sizeof(sp_kernel_ulong), node = sp_maple_node(place->node);

	walk->slots_at = sp_maple_type(place->node) == SP_MAPLE_WITH_GAPS ? SP_MAPLE_ARANGE_64_SLOT :
									    SP_MAPLE_RANGE_64_SLOT;
	if (!sp_read_tree(c, walk->pivots, node + word, sizeof(walk->pivots)))
		walk->has_faulted = true;
	sp_pivot(walk, walk->slots_at / word - 1) = 0;
	walk->first_trusted = 0;
	if (sp_maple_node(sp_tree_word(c, node)) == node) {
		walk->first_trusted = SP_OVERWRITTEN_PIVOTS;
		walk->pivots[0] = walk->pivots[1] = 0;
	}

	sp_rolled for (u32 i = 0; i < SP_MOST_PIVOTS; i++) {
		unsigned long pivot = sp_pivot(walk, place->slot);

		if (!pivot || pivot >= walk->address)
			break;
		place->slot++;
	}
	walk->last = sp_pivot(walk, place->slot) ?: place->limit;
	walk->area = sp_tree_word(c, node + walk->slots_at + place->slot * word);
	if (place->slot++ >= walk->first_trusted && walk->last >= place->limit)
		walk->depth--;
}

sp_inline s64 sp_step_vma_walk(sp_vma_context *c)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);
	sp_in_memory struct sp_maple_place *place;

	if (!walk->depth)
		return SP_VMA_NONE;
	place = &walk->path[sp_masked(walk->depth - 1, SP_MAPLE_LEVELS - 1)];
	sp_take_slot(c, place);
	if (walk->area < SP_LOWEST_POINTER)
		return SP_VMA_SEARCHING;
	if (sp_maple_type(place->node) == SP_MAPLE_LEAF) {
		if (!sp_read_area(c) || walk->start > walk->last)
			return SP_VMA_DISTURBED;
		return walk->end > walk->address ? SP_VMA_FOUND : SP_VMA_SEARCHING;
	}
	if (walk->depth == SP_MAPLE_LEVELS)
		return SP_VMA_DISTURBED;
	sp_push_node(walk);
	return SP_VMA_SEARCHING;
}

#else /* A red-black tree, and a list in the order of addresses. */

#define SP_RED_BLACK_LEVELS 48
/* A node has a parent, a right child and a left one. */
#define SP_RIGHT_CHILD (SP_VM_AREA_STRUCT_VM_RB + sizeof(sp_kernel_ulong))
#define SP_LEFT_CHILD (SP_RIGHT_CHILD + sizeof(sp_kernel_ulong))

/* The tree leads near the address. During a rotation it may miss a whole subtree. */
sp_inline void sp_start_vma_walk(sp_vma_context *c)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);

	walk->node = sp_tree_word(c, walk->mm + SP_MM_STRUCT_MM_RB);
	if (!walk->node)
		walk->area = sp_tree_word(c, walk->mm + SP_MM_STRUCT_MMAP);
	sp_rolled for (u32 i = 0; i < SP_RED_BLACK_LEVELS && walk->node; i++) {
		walk->area = walk->node - SP_VM_AREA_STRUCT_VM_RB;
		if (walk->address >= sp_tree_word(c, walk->area + SP_VM_AREA_STRUCT_VM_END))
			walk->node = sp_tree_word(c, walk->area + SP_RIGHT_CHILD);
		else if (walk->address < sp_tree_word(c, walk->area + SP_VM_AREA_STRUCT_VM_START))
			walk->node = sp_tree_word(c, walk->area + SP_LEFT_CHILD);
		else
			break;
	}
}

/* The list has the last word. */
sp_inline s64 sp_step_vma_walk(sp_vma_context *c)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);

	if (!walk->area)
		return SP_VMA_NONE;
	if (!sp_read_area(c))
		return SP_VMA_DISTURBED;
	if (walk->end <= walk->address) {
		walk->area = sp_tree_word(c, walk->area + SP_VM_AREA_STRUCT_VM_NEXT);
		return SP_VMA_SEARCHING;
	}
	if (walk->start <= walk->address)
		return SP_VMA_FOUND;
	walk->node = sp_tree_word(c, walk->area + SP_VM_AREA_STRUCT_VM_PREV);
	if (!walk->node || sp_tree_word(c, walk->node + SP_VM_AREA_STRUCT_VM_END) <= walk->address)
		return SP_VMA_FOUND;
	walk->area = walk->node;
	return SP_VMA_SEARCHING;
}

#endif

SP_SUBPROGRAM(sp_step_vma_walk)

/* For the walk's `mm` and `address`. What it finds is the walk's `area`. */
sp_inline enum sp_vma_outcome sp_search_vmas(sp_vma_context *c)
{
	sp_in_memory struct sp_vma_walk *walk = sp_vma_walk_of(c);

	walk->has_faulted = false;
	sp_start_vma_walk(c);
	sp_rolled for (u32 i = 0; i < SP_MOST_VMA_STEPS; i++) {
		enum sp_vma_outcome outcome = SP_CALL(sp_step_vma_walk);

		if (walk->has_faulted)
			break;
		if (outcome != SP_VMA_SEARCHING)
			return outcome;
	}
	return SP_VMA_DISTURBED;
}

#endif
