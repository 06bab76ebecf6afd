/* The kernel's memory, as the runner reaches it: see bpf/kernel_reader.h. */
#ifndef LOADER_KERNEL_MEMORY_H
#define LOADER_KERNEL_MEMORY_H

#include "core/types.h"

/* What the kernel knows the file, or the vDSO, at an address of the runner by. 0 if not found. */
u64 identity_of_mapping(const void *address);

/* Before the object is loaded. */
void reserve_kernel_tables(void);
/* The address that the next table will have in the kernel, where handlers can read it. */
u64 next_kernel_table(void);
void add_kernel_table(const void *table, size_t size);

#endif
