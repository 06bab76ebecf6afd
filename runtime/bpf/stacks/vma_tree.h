/* Finds a mapping of the current process in the kernel's own tree. */
#ifndef SP_BPF_VMA_TREE_H
#define SP_BPF_VMA_TREE_H

#include "bpf/tasks/task.h"
#include "core/stacks/vma_walk_state.h"

#define sp_member_word(c, address) sp_member(c, address, SP_WORD_SIZE)
#define sp_current_mm(c) sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_MM)

_Static_assert(sizeof(struct sp_vma_walk) <= SP_TREE_WALK_SIZE, "the translator left too little room");

/* These and the next function are what core/stacks/vma_walk.h asks for. The verifier follows each step. */
#define SP_MOST_VMA_STEPS 32
#define sp_vma_context struct sp_scratch
#define sp_vma_walk_of(c) ((volatile struct sp_vma_walk *)sp_at(c, SP_TREE_WALK_AT))
#define sp_read_tree(c, to, from, size) (!bpf_probe_read_kernel((void *)(to), size, from))

sp_inline bool sp_read_area(struct sp_scratch *c)
{
	volatile struct sp_vma_walk *walk = sp_vma_walk_of(c);

	walk->start = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_START);
	walk->end = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_END);
	return sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_MM) == walk->mm;
}

#include "core/stacks/vma_walk.h"

/* The address of the struct vm_area_struct that holds `address`. 0 if none does, or a writer hides it. */
sp_inline u64 sp_vma_at(struct sp_scratch *c, u64 address)
{
	volatile struct sp_vma_walk *walk = sp_vma_walk_of(c);

	walk->address = address;
	walk->mm = sp_current_mm(c);
	if (!walk->mm || sp_search_vmas(c) != SP_VMA_FOUND)
		return 0;
	return walk->start <= walk->address ? walk->area : 0;
}

#endif
