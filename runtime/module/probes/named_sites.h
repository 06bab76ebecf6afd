#ifndef SP_NAMED_SITES_H
#define SP_NAMED_SITES_H

#include "module/sites.h"

/*
 * The script's kernel sites, with one for each copy of a function that it knows only by name.
 * The caller frees them. NULL if there is no memory.
 */
struct sp_kernel_site *sp_with_all_copies(u32 *count);

#endif
