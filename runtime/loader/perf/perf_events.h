/* Perf events are what programs are attached to. Closing one detaches its program. */
#ifndef LOADER_PERF_EVENTS_H
#define LOADER_PERF_EVENTS_H

#include <linux/perf_event.h>

#include "core/types.h"

struct kernel_point {
	const char *symbol;
	u64 offset;	/* without a symbol, an address */
};

/* All return a descriptor, or -1 with errno set. They watch every process. */
int open_perf_event(struct perf_event_attr *attributes, int cpu);
/* The ID is from tracefs. */
int open_trace_event(u64 id);
int open_kprobe(struct kernel_point point, bool on_return);
/* `file` is a descriptor. The semaphore is a file offset too, or 0. */
int open_uprobe(int file, u64 offset, u64 semaphore);

#endif
