/* A CPU's perf events end when it goes offline, and it has none when it comes online. */
#ifndef LOADER_HOTPLUG_H
#define LOADER_HOTPLUG_H

#include "core/types.h"

void watch_online_cpus(void);

/* Calls `renew` on the main thread, a moment after a CPU has come online. False if it has failed. */
void follow_online_cpus(bool (*renew)(u32 cpu));

/* Of each online CPU that has not been followed. */
void warn_of_unsampled_cpus(void);
/* Of each CPU that has come online since watch_online_cpus(). */
void warn_of_uncounted_cpus(void);

#endif
