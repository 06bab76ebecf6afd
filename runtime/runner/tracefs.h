/*
 * Kernel probes that are defined in tracefs outlive their run. Each run has a number, which is in
 * their names, and locks that byte of kprobe_events. Every mount of tracefs shares such a lock.
 */
#ifndef RUNNER_TRACEFS_H
#define RUNNER_TRACEFS_H

#include "core/types.h"

/* Of its events in the group "stapy". Their own numbers follow. */
#define DEFINITION_PREFIX "run%x_"

/* These two give -1 on failure. */
int open_tracefs(void);
int open_definitions(int tracefs);

/* It is this run's until the last copy of the descriptor is closed. */
u32 claim_run_number(int definitions);
void remove_abandoned_definitions(void);

#endif
