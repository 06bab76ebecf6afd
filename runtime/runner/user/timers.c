/*
 * Timers that run in the runner. A module's would tick while the runner is stopped or busy, so late
 * ticks are made up, in the order of their times. Those that cannot be are counted.
 */
#include "core/platform.h"
#include "core/session.h"
#include "core/sites/timer.h"
#include "runner/report.h"
#include "runner/user/platform.h"

/* How long late ticks may hold up the other timers, or the end of the run. */
#define PATIENCE_NS 1000000000ULL

static u64 *due_ns;
static u64 missed;

/* Set while ticks are late. */
static struct backlog {
	u64 review_ns;
	u64 delay_ns;	/* of the earliest tick, at the last review */
	bool has_grown;
} backlog;

static u32 earliest(void)
{
	u32 first = 0;

	for (u32 i = 1; i < sp_timer_site_count; i++)
		if (due_ns[i] < due_ns[first])
			first = i;
	return first;
}

static void run(u32 number)
{
	const struct sp_timer_site *timer = &sp_timer_sites[number];
	u64 start = sp_platform_now_ns();

	sp_run_non_event(&user_context, timer->site, sp_limits.maxaction);
	if (sp_script.is_timed)
		sp_add_timing(&user_context, sp_platform_now_ns() - start);
	due_ns[number] = sp_next_tick(timer, due_ns[number], due_ns[number]);
}

/* Each timer gives up its ticks that were due by then, but for the last `kept`. */
static void leave_out(u64 until_ns, u64 kept)
{
	for (u32 i = 0; i < sp_timer_site_count; i++) {
		u64 interval = sp_timer_sites[i].interval_ns;
		u64 count = due_ns[i] <= until_ns ? (until_ns - due_ns[i]) / interval + 1 - kept : 0;

		missed += count;
		due_ns[i] += count * interval;
	}
}

/* A delay that grows once may be a pause. If it grows again, the handlers cannot keep up. */
static void review_backlog(u64 now)
{
	u64 delay = now - due_ns[earliest()];
	bool has_grown = backlog.review_ns && delay >= backlog.delay_ns;

	if (now < backlog.review_ns)
		return;
	if (has_grown && backlog.has_grown) {
		leave_out(now, 1);
		backlog = (struct backlog){ 0 };
	} else {
		backlog = (struct backlog){ now + PATIENCE_NS / 2, delay, has_grown };
	}
}

static u64 tick(void)
{
	u64 now = sp_platform_now_ns(), due = due_ns[earliest()];

	if (due > now) {
		backlog = (struct backlog){ 0 };
		return due - now;
	}
	review_backlog(now);
	run(earliest());
	return 0;
}

static void finish(void)
{
	u64 end = sp_platform_now_ns();

	while (!sp_session.stopping && due_ns[earliest()] <= end && sp_platform_now_ns() < end + PATIENCE_NS)
		run(earliest());
	if (!sp_session.stopping)
		leave_out(end, 0);
	/* No handler runs after exit(). A tick that was only just due has merely lost a race with it. */
	else if (due_ns[earliest()] + PATIENCE_NS < event_exit_ns)
		leave_out(event_exit_ns, 0);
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
	finish_timers = finish;
}

static void disarm(void)
{
	if (missed)
		report_warning("%llu timer tick%s missed because the runner was stopped or busy for too "
			       "long; tick less often, or use --runtime=kernel", missed,
			       missed == 1 ? " was" : "s were");
	run_due_timers = NULL;
	finish_timers = NULL;
	sp_platform_free(due_ns);
}

const struct sp_family sp_timer_family = { .arm = arm, .begin = begin, .disarm = disarm };
