/* The state of the search in core/stacks/vma_walk.h. In BPF, an unsigned long always has 64 bits. */
#ifndef SP_VMA_WALK_STATE_H
#define SP_VMA_WALK_STATE_H

#include "core/dialect.h"

#if !defined(__bpf__) || SP_WORD_SIZE == 8
typedef unsigned long sp_kernel_ulong;
#else
typedef u32 sp_kernel_ulong;
#endif

#define SP_MAPLE_LEVELS 16
#define SP_MOST_PIVOTS (128 / sizeof(sp_kernel_ulong))

enum sp_vma_outcome { SP_VMA_SEARCHING, SP_VMA_FOUND, SP_VMA_NONE, SP_VMA_DISTURBED };

/* A node of a maple tree that has slots left to visit. */
struct sp_maple_place {
	unsigned long node;	/* with its type in the low bits */
	unsigned long limit;	/* its last address */
	unsigned long slot;
};

struct sp_vma_walk {
	unsigned long mm, address;
	unsigned long area, start, end;		/* a struct vm_area_struct, and its extent */
	unsigned long has_faulted;
	sp_kernel_ulong word;
#ifdef SP_MM_STRUCT_MM_MT
	unsigned long depth, last, slots_at, first_trusted;
	sp_kernel_ulong pivots[SP_MOST_PIVOTS];
	struct sp_maple_place path[SP_MAPLE_LEVELS];
#else
	unsigned long node;
#endif
};

#endif
