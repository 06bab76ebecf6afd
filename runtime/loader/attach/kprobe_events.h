/* Kernel probes that are defined in tracefs. */
#ifndef LOADER_KPROBE_EVENTS_H
#define LOADER_KPROBE_EVENTS_H

#include "loader/perf/perf_events.h"

/* The first call warns if the answer is no. */
bool can_define_kprobes(void);
/*
 * Returns a perf event, or -1 with errno set. A return probe follows `calls` calls at once, and any
 * other has 0. The `tag` comes back with the probe's counts.
 */
int open_defined_kprobe(struct kernel_point point, u32 calls, u32 tag);

struct kprobe_profile {
	u64 hits;	/* whether or not the kernel then ran the program */
	u64 missed;	/* inside another kprobe, or beyond `calls` */
};

/* Adds the counts of each probe to totals[tag]. */
void read_kprobe_profile(struct kprobe_profile *totals);

#endif
