/* Probes on the overflows of perf events. Those of the processor's counters may be NMIs. */
#include "module/events/perf_events.h"
#include "module/event.h"
#include "core/platform.h"

#define THROTTLED (~0ULL)

static struct sp_wide_event *events;
static const char *throttled;

static void on_sample(struct perf_event *event, __always_unused struct perf_sample_data *data,
		      struct pt_regs *registers)
{
	const struct sp_sample_site *sample = event->overflow_handler_context;

	/* A clock is throttled only on an idle CPU, whose ticks have stopped. */
	if (unlikely(event->hw.interrupts == THROTTLED) && event->attr.type != PERF_TYPE_SOFTWARE)
		WRITE_ONCE(throttled, sample->event.point);
	if (sp_is_counted(&sample->event, current))
		sp_fire(sample->site, sample->site->handler, (struct sp_frame){
			.registers = registers,
			.in_user_space = user_mode(registers),
		});
}

static void disarm(void)
{
	for (u32 i = 0; i < sp_sample_site_count; i++)
		sp_close_wide_event(&events[i]);
	sp_platform_free(events);
	if (throttled)
		sp_warn_while_arming("the kernel throttled %s, so samples are missing; sample less often",
				     throttled);
}

static bool arm(void)
{
	bool armed = true;

	events = sp_platform_allocate(sp_sample_site_count * sizeof(*events));
	if (!events)
		return sp_refuse(ENOMEM, "cannot allocate the perf probes");
	for (u32 i = 0; armed && i < sp_sample_site_count; i++) {
		const struct sp_sample_site *sample = &sp_sample_sites[i];

		events[i].attributes.type = sample->event.type;
		events[i].attributes.config = sample->event.config;
		events[i].attributes.sample_period = sample->period;
		events[i].attributes.freq = sample->is_frequency;
		events[i].on_overflow = on_sample;
		events[i].site = sample;
		events[i].point = sample->event.point;
		armed = sp_open_wide_event(&events[i]);
	}
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_sample_family = { .arm = arm, .disarm = disarm };
