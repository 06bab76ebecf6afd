/* Counts what the kernel allocates on a script's behalf against the script's limit. */
#ifndef SP_MEMORY_LIMIT_H
#define SP_MEMORY_LIMIT_H

#include "core/types.h"

/* False if that would pass the limit. */
bool sp_reserve_memory(u64 size);
void sp_release_memory(u64 size);

#endif
