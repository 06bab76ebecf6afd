/* What each CPU's handlers count about themselves, at the start of its scratch area. */
#ifndef LOADER_SCRATCH_H
#define LOADER_SCRATCH_H

#include "bpf/protocol.h"

/* Before the object is loaded. */
void size_scratch(void);

/* It may hold only until the next call. NULL past the last CPU, or if there are no scratch areas. */
const volatile struct sp_bpf_scratch *read_scratch(u32 cpu);
/* If not, read_scratch() copies the whole scratch area. */
bool scratch_is_mapped(void);

#define for_each_scratch(scratch) \
	for (u32 scratch_cpu = 0, goes_on = true; goes_on; goes_on = false) \
		for (const volatile struct sp_bpf_scratch *scratch;		\
		     (scratch = read_scratch(scratch_cpu)); scratch_cpu++)

/* How often the kernel has run programs of that kind, whether or not their handlers ran. */
u64 count_runs(enum sp_program_kind kind);

#endif
