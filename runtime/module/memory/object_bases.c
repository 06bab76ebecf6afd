/* From an object to where the current process has loaded it. */
#include <linux/hash.h>

#include "module/memory/mappings.h"
#include "module/user/probed_files.h"
#include "module/sites.h"
#include "module/memory/vma_tree.h"
#include "core/values/buffer.h"

#define HINT_BITS 13

/*
 * The last answer, by a hash of process and object. A hint is checked against the kernel's tree
 * whenever it is used, so it needs no key, no lock, and no care at dlclose, exec or exit.
 */
static unsigned long hints[1 << HINT_BITS];

/* A program may also map the file as plain data. */
static bool can_run(const struct sp_object_layout *layout, unsigned long bias)
{
	struct sp_vma vma;

	for (u32 i = 0; i < layout->segment_count; i++)
		if (layout->segments[i].is_code)
			return sp_vma_at(layout->segments[i].address + bias, &vma) &&
			       (vma.flags & VM_EXEC);
	return true;
}

static bool search(u32 object, unsigned long *bias)
{
	const struct sp_object_layout *layout = &sp_object_layouts[object];
	const struct sp_segment *first = layout->segments;
	struct sp_vma vma;

	if (!layout->segment_count)
		return false;
	sp_for_each_vma(&vma, 0, ULONG_MAX) {
		if (vma.offset != (first->offset & PAGE_MASK) || !sp_is_probed_file(object, vma.inode))
			continue;
		*bias = vma.start - (first->address & PAGE_MASK);
		if (sp_is_loaded_at(object, *bias) && can_run(layout, *bias))
			return true;
	}
	return false;
}

bool sp_find_object(u32 object, unsigned long *bias)
{
	unsigned long *hint = &hints[hash_long((unsigned long)current->mm + object, HINT_BITS)];

	*bias = READ_ONCE(*hint);
	if (sp_is_loaded_at(object, *bias))
		return true;
	if (!search(object, bias))
		return false;
	WRITE_ONCE(*hint, *bias);
	return true;
}

s64 sp_object_bias(struct sp_context *c, s64 object)
{
	unsigned long bias;

	if (sp_find_object(object, &bias))
		return bias;
	sp_fail(c, "this process has not loaded %s, so it has none of its variables",
		SP_STRING(sp_c_string(sp_user_objects[object].path)));
	return 0;
}
