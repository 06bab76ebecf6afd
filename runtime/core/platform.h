/* What the core needs from the module, or from the process, that it is linked into. */
#ifndef SP_PLATFORM_H
#define SP_PLATFORM_H

#include "core/context.h"

/* Zeroed memory, or NULL. Not for handlers. */
void *sp_platform_allocate(u64 size);
void sp_platform_free(void *memory);

/* About how large the blocks of a map that grows are to be. Each has `padding` beside its elements. */
u64 sp_platform_block_size(u32 element_size, u32 padding);
/*
 * Extends a map that is short of room, now or soon. It is called before each new element, and with no
 * context for the first block. False if memory was lacking.
 */
bool sp_platform_grow(struct sp_context *c, struct sp_map *map);

/* Monotonic, and safe in any context. */
u64 sp_platform_now_ns(void);
void sp_platform_delay_us(u32 microseconds);

/* A fully ordered compare-and-exchange. Compilers' built-ins may call helpers that kernels lack. */
bool sp_platform_exchange_if(int *word, int expected, int value);

/* Passes on the records in c->staging, or counts them as dropped. Urgent ones have spare room. */
void sp_platform_deliver(struct sp_context *c, bool urgent);

/* Tells the runner that the script wants to stop. Safe in any context. */
void sp_platform_stopping(void);

#endif
