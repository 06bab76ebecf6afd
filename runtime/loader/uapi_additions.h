/* What linux/bpf.h gained after 4.19. A board's toolchain may have headers that old. */
#ifndef LOADER_UAPI_ADDITIONS_H
#define LOADER_UAPI_ADDITIONS_H

#include "core/types.h"

#define MAP_TYPE_RING_BUFFER 27
#define MAP_IS_MAPPABLE (1U << 10)
#define RING_HEADER_SIZE 8
#define RING_BUSY (1U << 31)
#define RING_DISCARDED (1U << 30)

#define ATTACH_TO_PERF_EVENT 41
#define PROGRAM_IS_SLEEPABLE (1U << 4)

/* The start of a struct bpf_prog_info. */
struct program_info {
	u64 earlier[26];
	u64 recursion_misses;
};

/* The start of a struct bpf_link_info, if the link is to a kprobe. */
struct kprobe_link_info {
	u64 earlier[6];
	u64 missed;
};

#endif
