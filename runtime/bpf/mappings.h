/*
 * Which image is mapped where, from the kernel's own tree of the current process's mappings. A walk
 * that meets a writer finds nothing: what it does find is checked.
 */
#ifndef SP_BPF_MAPPINGS_H
#define SP_BPF_MAPPINGS_H

#include "bpf/traces.h"

#define SP_VM_EXEC 4
#define SP_MOST_IDENTITIES 4096
/* As the image of a file: there is none, and the user has been told. */
#define SP_WARNED_OF 1

SP_MAP(sp_identities, SP_HASH, sizeof(u64), sizeof(u32), SP_MOST_IDENTITIES);

#define sp_member_word(c, address) sp_member(c, address, SP_WORD_SIZE)
#define sp_current_mm(c) sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_MM)

sp_inline u64 sp_copied_word(struct sp_lane *c, u32 number)
{
	volatile void *words = sp_trace_of(c)->copied;

	return SP_WORD_SIZE == 8 ? ((volatile u64 *)words)[number] : ((volatile u32 *)words)[number];
}

struct sp_tree_walk {
	u64 mm, address, node, area;
};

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

	bpf_probe_read_kernel((void *)sp_trace_of(c)->copied, SP_MAPLE_RANGE_64_SLOT, node);
	walk->area = 0;
	sp_unrolled for (u32 i = 1; i <= SP_MAPLE_PIVOTS; i++) {
		is_before &= sp_below_mask(sp_copied_word(c, i) - 1, walk->address - 1);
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

/* Fills in the trace's `mapping`, but for its image and its bias. */
sp_inline s64 sp_find_area(struct sp_lane *c, u64 address)
{
	volatile struct sp_tree_walk *walk = SP_WORK(struct sp_tree_walk);
	volatile struct sp_bpf_mapping *mapping = &sp_trace_of(c)->mapping;

	walk->address = address;
	walk->mm = sp_current_mm(c);
	walk->node = walk->mm ? sp_member_word(c, walk->mm + SP_TREE_ROOT) : 0;
	walk->area = 0;
	sp_rolled for (int i = 0; i < SP_MOST_LEVELS && walk->node; i++)
		sp_descend(c, walk);
	if (!walk->area || sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_MM) != walk->mm)
		return false;

	mapping->code.start = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_START);
	mapping->code.end = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_END);
	mapping->flags = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_FLAGS);
	mapping->file = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_FILE);
	if (mapping->file) {
		mapping->offset = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_PGOFF) << SP_PAGE_SHIFT;
		mapping->identity = sp_member_word(c, mapping->file + SP_FILE_F_INODE);
	} else {
		/* That is how the kernel tells its special mappings apart, the vDSO among them. */
		mapping->offset = 0;
		mapping->identity = sp_member_word(c, walk->area + SP_VM_AREA_STRUCT_VM_PRIVATE_DATA);
	}
	return mapping->code.start <= walk->address && walk->address < mapping->code.end;
}

SP_SUBPROGRAM(sp_find_area, a)

/* For the runner, which has a lane that no CPU uses. */
sp_inline u64 sp_identity_at(u64 address, u32 lane)
{
	struct sp_lane *c = sp_entry_of(&sp_lanes, lane);

	if (!c)
		return 0;
	c->cpu = lane;
	return SP_CALL(sp_find_area, address) ? sp_trace_of(c)->mapping.identity : 0;
}

/* A byte of a file belongs to the last segment that starts before it. */
sp_inline bool sp_find_mapping(struct sp_lane *c, u64 address)
{
	volatile struct sp_bpf_mapping *mapping = &sp_trace_of(c)->mapping;
	u32 *image;
	u64 segment;

	if (!SP_CALL(sp_find_area, address))
		return false;
	image = bpf_map_lookup_elem(&sp_identities, (void *)&mapping->identity);
	mapping->code.image = image && *image != SP_WARNED_OF ? *image : 0;
	mapping->code.bias = mapping->code.start - mapping->offset;
	if (!mapping->code.image)
		return true;
	segment = SP_CALL(sp_count_keys, sp_of_image(mapping->code.image, segments),
			  sp_of_image(mapping->code.image, segment_count),
			  sizeof(struct sp_image_segment), address - mapping->code.bias);
	segment = sp_of_image(mapping->code.image, segments) +
		  sp_not_negative(segment - 1) * sizeof(struct sp_image_segment);
	mapping->code.bias += sp_table_word(segment) - sp_table_word(segment + sizeof(u32)) -
			      sp_of_image(mapping->code.image, base);
	return true;
}

/* The last part of its path. The rest cannot be had without the types of mounts. */
sp_inline u64 sp_file_name(struct sp_lane *c, u64 file)
{
	u64 entry = sp_member_word(c, file + SP_FILE_F_PATH + SP_PATH_DENTRY);

	return sp_member_word(c, entry + SP_DENTRY_D_NAME + SP_QSTR_NAME);
}

/* Returns the image for sp_name_in_image(), whose bias is that of the trace's mapping; or 0. */
sp_inline s64 sp_find_user_image(struct sp_lane *c)
{
	volatile struct sp_bpf_mapping *mapping = &sp_trace_of(c)->mapping;
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;

	if (SP_WORD_SIZE == 4 && (s64)name->address == (s32)name->address)
		name->address = (u32)name->address;
	if (!sp_find_mapping(c, name->address - name->follows_call))
		return 0;
	if (mapping->file && !mapping->code.image) {
		name->module = name->short_module = sp_file_name(c, mapping->file);
		name->module_offset = name->address - mapping->code.bias;
	}
	if (mapping->identity)
		return mapping->code.image;
	/* A .bss goes on in anonymous memory. */
	if (!sp_find_mapping(c, mapping->code.start - 1) || !mapping->code.image)
		return 0;
	return name->address - mapping->code.bias - sp_of_image(mapping->code.image, base) <
	       sp_of_image(mapping->code.image, size) ? mapping->code.image : 0;
}

SP_SUBPROGRAM(sp_find_user_image)

sp_inline void sp_name_user_address(struct sp_lane *c)
{
	volatile struct sp_trace *trace = sp_trace_of(c);

	if (SP_CALL(sp_find_user_image) &&
	    !SP_CALL(sp_name_in_image, trace->mapping.code.image, trace->mapping.code.bias,
		     trace->name.follows_call) && trace->name.follows_call)
		SP_CALL(sp_name_in_image, trace->mapping.code.image, trace->mapping.code.bias, 0);
}

SP_DEFINE_SPELLING(user, sp_name_user_address(c), '\n')

#endif
