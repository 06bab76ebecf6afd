/* Counts what the kernel allocates on a script's behalf against the script's limit. */
#ifndef SP_MEMORY_LIMIT_H
#define SP_MEMORY_LIMIT_H

#include "core/types.h"

/* False if that would pass the limit. */
bool sp_reserve_memory(u64 size);
void sp_release_memory(u64 size);

/* Whether the script still holds less than the machine has left. */
bool sp_memory_is_plentiful(void);

/* As sp_platform_allocate(), for wherever an interrupt's handler may allocate. */
void *sp_allocate_at_once(u32 size);

#endif
