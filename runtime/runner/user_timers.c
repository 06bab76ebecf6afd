#include "core/platform.h"
#include "core/session.h"
#include "core/timer.h"
#include "runner/user_platform.h"

static u64 *due_ns;

static u32 earliest(void)
{
	u32 first = 0;

	for (u32 i = 1; i < sp_timer_site_count; i++)
		if (due_ns[i] < due_ns[first])
			first = i;
	return first;
}

static u64 tick(void)
{
	u32 first = earliest();
	const struct sp_timer_site *timer = &sp_timer_sites[first];
	u64 start = sp_platform_now_ns(), end;

	if (due_ns[first] > start)
		return due_ns[first] - start;
	sp_run_non_event(&user_context, timer->site, sp_limits.maxaction);
	end = sp_platform_now_ns();
	if (sp_script.is_timed)
		sp_add_timing(&user_context, end - start);
	due_ns[first] = sp_next_tick(timer, due_ns[first], end);
	return 0;
}

static bool arm(void)
{
	due_ns = sp_platform_allocate(sp_timer_site_count * sizeof(*due_ns));
	return due_ns || sp_refuse(0, "there is not enough memory for the timers");
}

static void begin(void)
{
	u64 now = sp_platform_now_ns();

	for (u32 i = 0; i < sp_timer_site_count; i++)
		due_ns[i] = sp_next_tick(&sp_timer_sites[i], now, now);
	run_due_timers = tick;
}

static void disarm(void)
{
	run_due_timers = NULL;
	sp_platform_free(due_ns);
}

const struct sp_family sp_timer_family = { .arm = arm, .begin = begin, .disarm = disarm };
