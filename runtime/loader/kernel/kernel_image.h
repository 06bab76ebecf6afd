/* Where KASLR put the kernel. */
#ifndef LOADER_KERNEL_IMAGE_H
#define LOADER_KERNEL_IMAGE_H

#include "core/types.h"

#define TEXT_SYMBOL "_stext"
#define HOW_TO_SEE_ADDRESSES "run it as root, with 'sysctl kernel.kptr_restrict=1'"

/* Run-time minus link-time address. */
extern u64 kernel_bias;
/* It may be unknown only if no handler needs it. */
extern bool kernel_bias_is_known;

void find_kernel_image(void);

#endif
