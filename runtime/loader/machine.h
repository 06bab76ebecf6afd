/* What the loader finds out about the running kernel. */
#ifndef LOADER_MACHINE_H
#define LOADER_MACHINE_H

#include "core/types.h"

size_t page_size(void);
u32 possible_cpus(void);
/* In KB, from /proc/meminfo; 0 if that cannot be read. */
u64 memory_figure(const char *wanted);

/* The number in a file of /sys or /proc, in any base that C knows. False, with errno, if none. */
bool read_number_file(u64 *number, const char *path_format, ...)
	__attribute__((format(printf, 2, 3)));

/* From /proc/kallsyms. The module is NULL for the kernel's own. 0 if it is absent or hidden. */
u64 symbol_address(const char *name, const char *module);

/* What to do about a failure of bpf() or perf_event_open(). */
const char *advice_for(int error);

#endif
