/* Where an ARMv7 kernel that unwinds by exception indexes has them: see bpf/stacks/exception_index.h. */
#ifndef LOADER_EXCEPTION_INDEXES_H
#define LOADER_EXCEPTION_INDEXES_H

#include "bpf/stacks/stack_tables.h"

/* 0 for any other kernel. */
u32 most_exception_indexes(void);
/* Reads the kernel's memory, so the object must be loaded. Returns their count, and sorts them. */
u32 find_exception_indexes(struct sp_bpf_index *found);

#endif
