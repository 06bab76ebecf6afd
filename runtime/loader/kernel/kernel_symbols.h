/* The running kernel's symbols, as images: one for the kernel and one for each module's code. */
#ifndef LOADER_KERNEL_SYMBOLS_H
#define LOADER_KERNEL_SYMBOLS_H

#include "core/stacks/image.h"

struct kernel_images {
	struct sp_image *items;	/* in the order of their addresses, which are those of run time */
	u32 count;
};

/* /proc/kallsyms is read at the first call. */
struct kernel_images kernel_images(void);

/* 0 if the kernel has no such symbol. */
u64 kernel_symbol(const char *name, u32 *size);

#endif
