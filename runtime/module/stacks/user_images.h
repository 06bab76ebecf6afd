/* Which of the script's images a mapping shows. */
#ifndef SP_USER_IMAGES_H
#define SP_USER_IMAGES_H

#include <linux/fs.h>

#include "module/compat/compat.h"
#include "module/memory/mappings.h"
#include "core/stacks/image.h"

static inline const struct sp_image *sp_image_of(const struct sp_mapping *mapping)
{
	bool is_32_bit = (u64)TASK_SIZE <= 1ULL << 32;

	/* A 32-bit process has a vDSO of its own. */
	if (mapping->object == SP_VDSO && sp_vdso_image())
		return is_32_bit == (sp_vdso_image()->machine == SP_MACHINE_ARM) ? sp_vdso_image() : NULL;
	return mapping->object >= 0 ? &sp_images[mapping->object] : NULL;
}

static inline unsigned long sp_bias_of(const struct sp_mapping *mapping)
{
	return mapping->object == SP_VDSO ? mapping->start : mapping->bias;
}

/* Only to tell files apart. */
static inline const void *sp_inode_of(const struct sp_mapping *mapping)
{
	const void *inode = NULL;

	copy_from_kernel_nofault(&inode, &((const struct file *)mapping->file)->f_inode, sizeof(inode));
	return inode;
}

#endif
