#include <time.h>

#include "runner/output/wall_clock.h"

#define TOLERANCE_NS 1000000

static s64 offset;

static s64 read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The offset is kept for as long as it can be true, so that intervals stay exact. */
void follow_wall_clock(void)
{
	s64 before = read_clock(CLOCK_MONOTONIC), wall = read_clock(CLOCK_REALTIME);
	s64 after = read_clock(CLOCK_MONOTONIC);

	if (offset < wall - after - TOLERANCE_NS || offset > wall - before + TOLERANCE_NS)
		offset = wall - before - (after - before) / 2;
}

s64 wall_clock_at(u64 monotonic_ns)
{
	return monotonic_ns + offset;
}

s64 wall_clock_now(void)
{
	return wall_clock_at(read_clock(CLOCK_MONOTONIC));
}
