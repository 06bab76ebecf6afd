/* Fires one probe of each kind, with no module and no BPF. */
#ifndef STAPYRUN_CHECK_PROBES_H
#define STAPYRUN_CHECK_PROBES_H

#include <stdbool.h>

#define TRACEFS "/sys/kernel/tracing"

/* Each gives how often its probe fired, or -1 with errno set: to ENODEV if there is no way to ask. */
long fire_kprobe(void);
long fire_kretprobe(void);
long fire_tracepoint(void);
long fire_system_call(void);
long fire_uprobe(void);
long fire_timer(void);
long fire_profiler(void);
#ifdef __arm__
/* In a 64-bit program, for an arm64 kernel. */
long fire_wide_uprobe(void);
long fire_traps(void);
#endif

/* The start of a small file, without its last newline; "" if it cannot be read. */
const char *text_of(const char *path_format, ...) __attribute__((format(printf, 1, 2)));

#endif
