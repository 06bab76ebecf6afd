/* Which image is mapped where in the current process. */
#ifndef SP_BPF_MAPPINGS_H
#define SP_BPF_MAPPINGS_H

#include "bpf/stacks/traces.h"
#include "bpf/stacks/vma_tree.h"

#define SP_VM_EXEC 4
#define SP_MOST_IDENTITIES 4096
/* As the image of a file: there is none, and the user has been told. */
#define SP_WARNED_OF 1

SP_MAP(sp_identities, SP_HASH, sizeof(u64), sizeof(u32), SP_MOST_IDENTITIES);

#define sp_copied_word(c, number) ((u64)((volatile sp_kernel_ulong *)sp_trace_of(c)->copied)[number])

/* Fills in the trace's `mapping`, but for its image and its bias. */
sp_inline s64 sp_find_area(struct sp_scratch *c, u64 address)
{
	volatile struct sp_vma_walk *walk = sp_vma_walk_of(c);
	volatile struct sp_bpf_mapping *mapping = &sp_trace_of(c)->mapping;

	if (!sp_vma_at(c, address))
		return false;
	mapping->code.start = walk->start;
	mapping->code.end = walk->end;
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
	return true;
}

SP_SUBPROGRAM(sp_find_area, a)

/* For the runner, which has a scratch area that no CPU uses. */
sp_inline u64 sp_identity_at(u64 address, u32 scratch)
{
	struct sp_scratch *c = sp_entry_of(&sp_scratch_map, scratch);

	if (!c)
		return 0;
	c->cpu = scratch;
	return SP_CALL(sp_find_area, address) ? sp_trace_of(c)->mapping.identity : 0;
}

/* A byte of a file belongs to the last segment that starts before it. */
sp_inline bool sp_find_mapping(struct sp_scratch *c, u64 address)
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
sp_inline u64 sp_file_name(struct sp_scratch *c, u64 file)
{
	u64 entry = sp_member_word(c, file + SP_FILE_F_PATH + SP_PATH_DENTRY);

	return sp_member_word(c, entry + SP_DENTRY_D_NAME + SP_QSTR_NAME);
}

/* Returns the image for sp_name_in_image(), whose bias is that of the trace's mapping; or 0. */
sp_inline s64 sp_find_user_image(struct sp_scratch *c)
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

sp_inline void sp_name_user_address(struct sp_scratch *c)
{
	volatile struct sp_trace *trace = sp_trace_of(c);

	if (SP_CALL(sp_find_user_image) &&
	    !SP_CALL(sp_name_in_image, trace->mapping.code.image, trace->mapping.code.bias,
		     trace->name.follows_call) && trace->name.follows_call)
		SP_CALL(sp_name_in_image, trace->mapping.code.image, trace->mapping.code.bias, 0);
}

SP_DEFINE_SPELLING(user, sp_name_user_address(c), '\n')

#endif
