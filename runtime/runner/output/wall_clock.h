/* Handlers stamp records by the monotonic clock. These give nanoseconds since 1970. */
#ifndef RUNNER_WALL_CLOCK_H
#define RUNNER_WALL_CLOCK_H

#include "core/types.h"

/* Notices that the clock was set, as that of a board often is while it runs. */
void follow_wall_clock(void);
s64 wall_clock_at(u64 monotonic_ns);
s64 wall_clock_now(void);

#endif
