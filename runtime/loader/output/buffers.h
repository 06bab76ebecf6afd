/* The kernel's buffers of records: one ring buffer, or a perf buffer for each CPU. */
#ifndef LOADER_BUFFERS_H
#define LOADER_BUFFERS_H

#include "core/types.h"

struct bpf_map;

/* What a handler sent in one piece. A perf buffer adds up to 7 bytes of padding. */
typedef void batch_taker(const char *batch, size_t size);

struct buffer_kind {
	/* Before the object is loaded. The size is a power of two, and no less than a page. */
	void (*prepare)(struct bpf_map *map, u32 bytes_per_cpu);
	/* After it is. The descriptor is readable when the records should be taken. */
	int (*open)(struct bpf_map *map);
	/* Passes on, oldest first, what was written before this call. */
	void (*drain)(batch_taker *take);
};

extern const struct buffer_kind ring_buffer_kind, perf_buffer_kind;

#endif
