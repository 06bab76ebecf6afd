/* Probes on the overflows of perf events: samples and watchpoints. */
#ifndef LOADER_OVERFLOWS_H
#define LOADER_OVERFLOWS_H

#include "loader/perf/per_cpu_events.h"

/* False after sp_refuse(). */
bool attach_on_each_cpu(struct perf_event_attr attributes, const char *point, const struct sp_site *site);

/* The begin() and the disarm() of a family that calls it. */
void begin_overflows(void);
void disarm_overflows(void);

#endif
