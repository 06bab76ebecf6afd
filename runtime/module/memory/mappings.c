/* From an address to the object that is mapped there. */
#include <linux/mm.h>

#include "module/memory/mappings.h"
#include "module/user/probed_files.h"
#include "module/memory/vma_tree.h"

/* mprotect() may have cut a .bss into pieces. */
#define MOST_BSS_PIECES 8

static int object_of(const struct sp_vma *vma)
{
	int object;

	if (!vma->file)
		return sp_is_vdso(vma) ? SP_VDSO : SP_ANONYMOUS;
	object = sp_probed_file_number(vma->inode, sp_object_layout_count);
	return object < 0 ? SP_OTHER_FILE : object;
}

/* In a small file, segments share a page, so no fewer than all of them tell one bias from another. */
bool sp_is_loaded_at(u32 object, unsigned long bias)
{
	const struct sp_object_layout *layout = &sp_object_layouts[object];
	struct sp_vma vma;

	for (u32 i = 0; i < layout->segment_count; i++) {
		const struct sp_segment *segment = &layout->segments[i];
		unsigned long address = segment->address + bias;

		if (segment->file_size &&
		    (!sp_vma_at(address, &vma) || !sp_is_probed_file(object, vma.inode) ||
		     vma.offset + (address - vma.start) != segment->offset))
			return false;
	}
	return layout->segment_count;
}

static bool shares_page(const struct sp_segment *segment, u64 offset)
{
	return offset >= (segment->offset & PAGE_MASK) &&
	       offset < PAGE_ALIGN(segment->offset + segment->file_size);
}

/*
 * Segments may share a page of the file, and each then maps all of it. Which one an address belongs
 * to shows in where the rest of the object is or, if that is gone, in whose bytes are there.
 */
static unsigned long bias_at(u32 object, const struct sp_vma *vma, unsigned long address)
{
	const struct sp_object_layout *layout = &sp_object_layouts[object];
	const struct sp_segment *end = layout->segments + layout->segment_count, *segment;
	unsigned long file_start = vma->start - vma->offset, best = file_start;
	u64 offset = vma->offset + (address - vma->start);
	u32 candidates = 0;

	for (segment = layout->segments; segment < end; segment++)
		candidates += shares_page(segment, offset);
	for (segment = layout->segments; segment < end; segment++) {
		unsigned long bias = file_start + segment->offset - segment->address;

		if (!shares_page(segment, offset))
			continue;
		if (candidates == 1 || sp_is_loaded_at(object, bias))
			return bias;
		if (offset >= segment->offset)
			best = bias;
	}
	return best;
}

/* What a segment has beyond the file's last page is anonymous memory, straight after that page. */
static void claim_bss(struct sp_mapping *mapping, unsigned long address)
{
	const struct sp_object_layout *layout;
	struct sp_vma before = { .start = mapping->start };
	unsigned long bias;
	int object;

	for (u32 i = 0; i < MOST_BSS_PIECES && !before.file; i++)
		if (!sp_vma_at(before.start - 1, &before))
			return;
	object = object_of(&before);
	if (object < 0)
		return;
	layout = &sp_object_layouts[object];
	bias = bias_at(object, &before, before.end - 1);
	for (u32 i = 0; i < layout->segment_count; i++) {
		const struct sp_segment *segment = &layout->segments[i];
		unsigned long start = segment->address + bias;
		unsigned long end = PAGE_ALIGN(start + segment->memory_size);

		if (address < start || address >= end)
			continue;
		mapping->end = min(mapping->end, end);
		mapping->offset = before.offset + (mapping->start - before.start);
		mapping->file = before.file;
		mapping->object = object;
		mapping->bias = bias;
	}
}

bool sp_find_mapping(unsigned long address, struct sp_mapping *mapping)
{
	struct sp_vma vma;

	if (!sp_vma_at(address, &vma))
		return false;
	if (!vma.file)
		vma.offset = 0;
	*mapping = (struct sp_mapping){
		.start = vma.start,
		.end = vma.end,
		.offset = vma.offset,
		.flags = vma.flags,
		.file = vma.file,
		.object = object_of(&vma),
		.bias = vma.start - vma.offset,
	};
	if (mapping->object >= 0)
		mapping->bias = bias_at(mapping->object, &vma, address);
	else if (mapping->object == SP_ANONYMOUS)
		claim_bss(mapping, address);
	return true;
}
