/* Perf events that each CPU has its own of. */
#ifndef LOADER_PER_CPU_EVENTS_H
#define LOADER_PER_CPU_EVENTS_H

#include "core/sites/facility_sites.h"
#include "loader/perf/perf_events.h"

/* False after sp_refuse(). `use` is given each descriptor, and sets errno if it fails. */
bool open_on_each_cpu(struct perf_event_attr attributes, const char *point,
		      bool (*use)(int event, u32 cpu, const void *data), const void *data);

#endif
