/* What each CPU's handlers count about themselves, at the start of its lane. */
#ifndef LOADER_SCRATCH_H
#define LOADER_SCRATCH_H

#include "bpf/protocol.h"

/* Before the object is loaded. */
void size_lanes(void);

/* It may hold only until the next call. NULL past the last CPU, or if there are no lanes. */
const volatile struct sp_bpf_lane *read_lane(u32 cpu);
/* If not, read_lane() copies the whole lane. */
bool lanes_are_mapped(void);

#define for_each_lane(lane) \
	for (u32 lane_cpu = 0, goes_on = true; goes_on; goes_on = false) \
		for (const volatile struct sp_bpf_lane *lane; (lane = read_lane(lane_cpu)); lane_cpu++)

/* How often the kernel has run programs of that kind, whether or not their handlers ran. */
u64 count_runs(enum sp_program_kind kind);

#endif
