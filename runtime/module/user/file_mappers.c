#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "module/user/file_mappers.h"

#define SPARE_MAPPERS 64

/* Returns how many there are, and takes a reference to those for which there is room. */
static u32 find_mappers(struct address_space *mapping, const struct mm_struct *only,
			struct sp_mapper *mappers, u32 room)
{
	u32 count = 0;

	i_mmap_lock_read(mapping);
	for (struct rb_node *node = rb_first_cached(&mapping->i_mmap); node; node = rb_next(node)) {
		struct vm_area_struct *area = rb_entry(node, struct vm_area_struct, shared.rb);

		if (only && area->vm_mm != only)
			continue;
		if (count >= room)
			count++;
		else if (mmget_not_zero(area->vm_mm))
			mappers[count++] = (struct sp_mapper){
				area->vm_mm, area->vm_start, area->vm_end - area->vm_start,
				area->vm_pgoff << PAGE_SHIFT, area->vm_flags,
			};
	}
	i_mmap_unlock_read(mapping);
	return count;
}

bool sp_sweep_mappers(struct inode *inode, const struct mm_struct *only, sp_mapper_visitor *visit,
		      const void *data)
{
	u32 room = find_mappers(inode->i_mapping, only, NULL, 0) + SPARE_MAPPERS, count;
	struct sp_mapper *mappers = kvcalloc(room, sizeof(*mappers), GFP_KERNEL);
	bool changed = false;

	if (!mappers)
		return true;
	count = find_mappers(inode->i_mapping, only, mappers, room);
	for (u32 i = 0; i < min(count, room); i++) {
		changed |= visit(&mappers[i], data);
		mmput(mappers[i].mm);
		cond_resched();
	}
	kvfree(mappers);
	return changed || count > room;
}
