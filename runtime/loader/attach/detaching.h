#ifndef LOADER_DETACHING_H
#define LOADER_DETACHING_H

#include "core/types.h"

/* Returns the descriptor, which may be -1. */
int detach_at_exit(int descriptor);

/* Closes these, from any thread, unless the exit has already. It reorders them. */
void detach_early(int *descriptors, u32 count);
void detach_now(void);

#endif
