#include <linux/kernel.h>

#include "module/event.h"
#include "core/embedded_calls.h"
#include "core/handler.h"
#include "core/memory/page_faults.h"

/* Years, and yet no overflow in ticks. */
#define LONGEST_PERIOD_NS (1LL << 58)

struct sp_cpu __percpu *sp_cpus;
struct sp_context sp_phase_context = { .is_phase = true, .may_sleep = true };

static u64 ticks_per_ms;
static u64 period;	/* STP_OVERLOAD_INTERVAL, in ticks */

static u64 in_ns(u64 ticks)
{
	return sp_rescale(ticks, ticks_per_ms, NSEC_PER_MSEC);
}

sp_cold bool sp_create_contexts(void)
{
	int cpu;

	sp_cpus = alloc_percpu(struct sp_cpu);
	if (!sp_cpus)
		return sp_refuse(ENOMEM, "cannot allocate per-CPU memory");
	ticks_per_ms = sp_ticks_per_ms();
	period = sp_rescale(min(sp_limits.stp_overload_interval, LONGEST_PERIOD_NS), NSEC_PER_MSEC,
			    ticks_per_ms);
	for_each_possible_cpu(cpu) {
		per_cpu_ptr(sp_cpus, cpu)->review_after = sp_script.is_timed ? 0 : period;
		if (!sp_create_context(&per_cpu_ptr(sp_cpus, cpu)->context, cpu))
			return false;
	}
	return sp_create_context(&sp_phase_context, 0);
}

sp_cold void sp_destroy_contexts(void)
{
	int cpu;

	if (!sp_cpus)
		return;
	for_each_possible_cpu(cpu)
		sp_destroy_context(&per_cpu_ptr(sp_cpus, cpu)->context);
	sp_destroy_context(&sp_phase_context);
	free_percpu(sp_cpus);
}

struct sp_context *sp_current_context(void)
{
	struct sp_context *own = &raw_cpu_ptr(sp_cpus)->context;

	return own->busy ? own : &sp_phase_context;
}

sp_cold void sp_count_losses(struct sp_tally *tally)
{
	int cpu;

	tally->is_silent = sp_session.has_run;
	for_each_possible_cpu(cpu) {
		/* A context keeps the site of its last event, which costs a hit nothing. */
		tally->is_silent &= !per_cpu_ptr(sp_cpus, cpu)->context.site;
		tally->reentries += per_cpu_ptr(sp_cpus, cpu)->reentries;
		tally->missed += per_cpu_ptr(sp_cpus, cpu)->missed;
	}
}

sp_cold void sp_warn_of_stand_ins(void)
{
	s64 count = sp_phase_context.stand_ins;
	int cpu;

	for_each_possible_cpu(cpu)
		count += per_cpu_ptr(sp_cpus, cpu)->context.stand_ins;
	if (count > 0)
		sp_warn_while_arming("%lld read%s" SP_STAND_INS " the page was not resident; "
				     SP_ABSENT_PAGE_ADVICE, count, count == 1 ? "" : "s");
}

static sp_cold void review_load(struct sp_cpu *cpu, u64 now)
{
	u64 threshold = sp_limits.stp_overload_threshold;
	u64 busy_ns = in_ns(cpu->period_busy);
	u64 all_ns = in_ns(now - cpu->period_start);

	if (threshold && busy_ns > threshold)
		sp_give_up_overloaded(&cpu->context, busy_ns, all_ns, cpu->context.cpu_slot);
	cpu->period_start = now;
	cpu->period_busy = 0;
}

void sp_review(struct sp_cpu *cpu, u64 now, bool was_hit)
{
	if (now - cpu->period_start >= period)
		review_load(cpu, now);
	if (sp_script.is_timed && was_hit)
		sp_add_timing(&cpu->context, in_ns(now - cpu->entered));
}

void sp_warn_while_arming(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	sp_warn(&sp_phase_context, sp_c_string(text));
	sp_flush(&sp_phase_context);
}
