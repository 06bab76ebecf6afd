#ifndef SP_COUNTERS_H
#define SP_COUNTERS_H

#include "core/context.h"

/*
 * @perf: the events that the current thread has caused since the run began. The translator turns
 * perf_counter(NAME) into this.
 */
s64 sp_read_counter(struct sp_context *c, s64 number);

#endif
