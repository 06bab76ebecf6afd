/* Finds the processes that have a file mapped. */
#ifndef SP_FILE_MAPPERS_H
#define SP_FILE_MAPPERS_H

#include <linux/fs.h>
#include <linux/mm_types.h>

/* One mapping of the file, which may be gone by now. Nothing of its process is locked. */
struct sp_mapper {
	struct mm_struct *mm;
	unsigned long start, size, offset, flags;
};

/* Tells whether it has changed anything. */
typedef bool sp_mapper_visitor(const struct sp_mapper *mapper, const void *data);

/*
 * Visits each mapping of the file, in the address space `only` or else in all. A process may fork
 * just before its turn, so this tells whether another sweep could find more to do.
 */
bool sp_sweep_mappers(struct inode *inode, const struct mm_struct *only, sp_mapper_visitor *visit,
		      const void *data);

#endif
