#ifndef LOADER_NAMED_SITES_H
#define LOADER_NAMED_SITES_H

#include "loader/attach/sites.h"

/* The script's kernel sites, with one for each copy of a function that it knows only by name. */
struct sp_kprobe_site *with_all_copies(u32 *count);

#endif
