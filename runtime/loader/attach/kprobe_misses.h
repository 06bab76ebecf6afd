/* Attaching kernel probes so that the hits which run no program can be counted. */
#ifndef LOADER_KPROBE_MISSES_H
#define LOADER_KPROBE_MISSES_H

#include "loader/loader.h"
#include "loader/perf/perf_events.h"

/*
 * `calls` is as for open_defined_kprobe(). `is_saver` chooses the program that saves a return's
 * @entry values. False, with errno set, if the kernel refuses.
 */
bool attach_kprobe(struct kernel_point point, u32 calls, const struct sp_attachment *attachment,
		   bool is_saver);

#endif
