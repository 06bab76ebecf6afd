/*
 * The VMA tracker: which object is mapped where in the current process.
 *
 * It asks the kernel's own tree of mappings, so the answer is never stale. These functions take no
 * lock, allocate nothing and cannot fault: any handler may call them, even in an NMI.
 */
#ifndef SP_MAPPINGS_H
#define SP_MAPPINGS_H

#include "core/context.h"

/* A mapping's object is a number in sp_user_objects, or one of these. */
#define SP_OTHER_FILE	(-1)	/* a file that the script was not translated for */
#define SP_VDSO		(-2)
#define SP_ANONYMOUS	(-3)

struct sp_mapping {
	unsigned long start, end;
	u64 offset;		/* of `start`, in the file */
	unsigned long flags;	/* VM_READ, VM_WRITE, VM_EXEC, ... */
	const void *file;	/* for sp_mapping_name(); it may be freed at any moment */
	int object;
	/*
	 * Run-time minus link-time address, at the address that was asked for: 0 in an .absolute
	 * object. Where the layout is unknown (other files, the vdso), it is start - offset.
	 */
	unsigned long bias;
};

/* False if nothing is mapped at `address`. An object's .bss counts as part of the object. */
bool sp_find_mapping(unsigned long address, struct sp_mapping *mapping);

/* The file's path as the process sees it, "[vdso]", or "" for anonymous memory. */
void sp_mapping_name(const struct sp_mapping *mapping, struct sp_buffer *name);

/* False if the process has not loaded that object. */
bool sp_find_object(u32 object, unsigned long *bias);

/* A PT_LOAD of an object, as linked. */
struct sp_segment {
	unsigned long address, offset, file_size, memory_size;
	bool is_code;
};

struct sp_object_layout {
	const struct sp_segment *segments;	/* in the order of their addresses */
	u32 segment_count;
};

/* It has an element for each of sp_user_objects. */
extern const struct sp_object_layout sp_object_layouts[];
extern const u32 sp_object_layout_count;

/* Whether the process has all the object's segments where `bias` would put them. */
bool sp_is_loaded_at(u32 object, unsigned long bias);

/* For scripts: sp_find_object(), or an error. */
s64 sp_object_bias(struct sp_context *c, s64 object);

#endif
