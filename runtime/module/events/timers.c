/* Interval timers. A tick that finds its CPU or its globals busy is put off, not lost. */
#include "module/compat/compat.h"
#include "module/event.h"
#include "core/platform.h"
#include "core/sites/timer.h"

#define RETRY_NS (50 * NSEC_PER_USEC)

/* PREEMPT_RT would run the handler in a thread of its own, and not in the interrupted task. */
#ifdef CONFIG_PREEMPT_RT
#define MODE HRTIMER_MODE_ABS_PINNED_HARD
#else
#define MODE HRTIMER_MODE_ABS_PINNED
#endif

struct timer {
	struct hrtimer hrtimer;
	const struct sp_timer_site *site;
	u64 due_ns;
};

static struct timer *timers;

static bool try_tick(const struct sp_site *site)
{
	struct sp_context *c = sp_enter(NULL, true);
	const struct sp_site *last_event;
	bool ran;

	if (!c)
		return false;
	last_event = c->site;
	c->is_return = false;
	sp_run_non_event(c, site, sp_limits.maxaction);
	ran = c->failure != SP_SKIPPED;
	c->failure = SP_OK;
	sp_leave(c, ran);
	c->site = last_event;
	return ran;
}

static enum hrtimer_restart tick(struct hrtimer *hrtimer)
{
	struct timer *timer = container_of(hrtimer, struct timer, hrtimer);

	if (try_tick(timer->site->site)) {
		timer->due_ns = sp_next_tick(timer->site, timer->due_ns, ktime_get_ns());
		hrtimer_set_expires(hrtimer, ns_to_ktime(timer->due_ns));
	} else {
		hrtimer_set_expires(hrtimer, ktime_add_ns(ktime_get(), RETRY_NS));
	}
	return READ_ONCE(sp_session.running) ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

static bool arm(void)
{
	timers = sp_platform_allocate(sp_timer_site_count * sizeof(*timers));
	if (!timers)
		return sp_refuse(ENOMEM, "cannot allocate the timers");
	for (u32 i = 0; i < sp_timer_site_count; i++) {
		timers[i].site = &sp_timer_sites[i];
		hrtimer_setup(&timers[i].hrtimer, tick, CLOCK_MONOTONIC, MODE);
	}
	return true;
}

/* All on one CPU and from one moment, so that they tick in the order of their times. */
static void begin(void)
{
	u64 now;

	preempt_disable();
	now = ktime_get_ns();
	for (struct timer *timer = timers; timer < timers + sp_timer_site_count; timer++) {
		timer->due_ns = sp_next_tick(timer->site, now, now);
		hrtimer_start(&timer->hrtimer, ns_to_ktime(timer->due_ns), MODE);
	}
	preempt_enable();
}

static void disarm(void)
{
	for (u32 i = 0; i < sp_timer_site_count; i++)
		hrtimer_cancel(&timers[i].hrtimer);
	sp_platform_free(timers);
}

const struct sp_family sp_timer_family = { .arm = arm, .begin = begin, .disarm = disarm };
