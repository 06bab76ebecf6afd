#ifndef SP_TIMER_H
#define SP_TIMER_H

#include "core/values/arithmetic.h"
#include "core/system.h"

/* When a timer that was due at `due` ticks next. Ticks that are already past are left out. */
static inline u64 sp_next_tick(const struct sp_timer_site *timer, u64 due, u64 now)
{
	u64 interval = timer->interval_ns;

	if (timer->jitter_ns)
		interval += sp_remainder((u64)sp_random(NULL) >> 1, 2 * timer->jitter_ns + 1) -
			    timer->jitter_ns;
	if (due + interval > now)
		return due + interval;
	return due + interval * (sp_unsigned_quotient(now - due, interval) + 1);
}

#endif
