/*
 * Counts perf events by thread. An event of a thread's own could be made only where one may sleep,
 * so each CPU has one instead, and whoever leaves the CPU is credited with what it counted meanwhile.
 */
#include <linux/hash.h>

#include "module/compat/compat.h"
#include "module/events/perf_events.h"
#include "module/counters.h"
#include "module/event.h"
#include "module/events/tracepoints.h"
#include "core/values/buffer.h"
#include "core/platform.h"

#define BUCKET_BITS 11
#define BUCKET_SIZE 16
#define SLOTS (BUCKET_SIZE << BUCKET_BITS)

struct mark {
	struct perf_event *event;	/* a CPU that comes back has a new one */
	u64 count;
};

struct counter {
	struct sp_wide_event wide;
	struct mark __percpu *last_switch;
	u64 *totals;	/* by slot */
};

static struct counter *counters;
/* Only the CPU on which a thread runs touches its slot. */
static struct task_struct **owners;

static struct task_struct **bucket_of(struct task_struct *task)
{
	return owners + BUCKET_SIZE * hash_ptr(task, BUCKET_BITS);
}

static int find_slot(struct task_struct *task)
{
	struct task_struct **bucket = bucket_of(task);

	for (int i = 0; i < BUCKET_SIZE; i++)
		if (READ_ONCE(bucket[i]) == task)
			return bucket + i - owners;
	return -1;
}

static int claim_slot(struct task_struct *task)
{
	struct task_struct **bucket = bucket_of(task);

	for (int i = 0; i < BUCKET_SIZE; i++)
		if (!READ_ONCE(bucket[i]) && !cmpxchg(&bucket[i], NULL, task))
			return bucket + i - owners;
	sp_count_missed(1);
	return -1;
}

static void free_slot(int slot)
{
	for (u32 i = 0; i < sp_counter_count; i++)
		counters[i].totals[slot] = 0;
	smp_store_release(&owners[slot], NULL);
}

/* Interrupts are off. perf_event_read_local() does the same, but is not exported. */
static struct mark read_here(struct counter *counter)
{
	struct perf_event *event = READ_ONCE(*this_cpu_ptr(counter->wide.events));

	if (!event || READ_ONCE(event->oncpu) != smp_processor_id())
		return (struct mark){ NULL, 0 };
	event->pmu->read(event);
	return (struct mark){ event, local64_read(&event->count) };
}

static u64 since_switch(struct counter *counter, struct mark now)
{
	struct mark *last = this_cpu_ptr(counter->last_switch);

	return now.count - (last->event == now.event ? last->count : 0);
}

static void on_switch(__always_unused void *data, __always_unused bool is_preempted,
		      struct task_struct *leaving,
		      __always_unused struct task_struct *next SP_SWITCH_STATE)
{
	int slot = find_slot(leaving);

	for (u32 i = 0; i < sp_counter_count; i++) {
		struct mark now = read_here(&counters[i]);

		if (sp_is_counted(&sp_counters[i].event, leaving)) {
			slot = slot < 0 ? claim_slot(leaving) : slot;
			if (slot >= 0)
				counters[i].totals[slot] += since_switch(&counters[i], now);
		}
		*this_cpu_ptr(counters[i].last_switch) = now;
	}
	if (slot >= 0 && leaving->exit_state)
		free_slot(slot);
}

static struct sp_hook switches = SP_HOOK(sched_switch, on_switch);

s64 sp_read_counter(struct sp_context *c, s64 number)
{
	const struct sp_counter *wanted = &sp_counters[number];
	struct counter *counter = &counters[number];
	unsigned long flags;
	struct mark now;
	u64 count;
	int slot;

	if (c->is_phase && sp_session.is_disarmed) {
		sp_fail(c, "the counters have stopped; read them before the end, and keep the values");
		return 0;
	}
	if (!sp_is_counted(&wanted->event, current)) {
		sp_fail(c, "the counter '%s' does not count this process; "
			   "read it in a probe on the program that it names", SP_STRING(sp_c_string(wanted->name)));
		return 0;
	}
	local_irq_save(flags);
	now = read_here(counter);
	slot = find_slot(current);
	count = since_switch(counter, now) + (slot < 0 ? 0 : counter->totals[slot]);
	local_irq_restore(flags);
	if (!now.event)
		sp_fail(c, "the counter '%s' is not running on this CPU; use fewer counters at once",
			SP_STRING(sp_c_string(wanted->name)));
	return count;
}

static void disarm(void)
{
	sp_detach_hook(&switches);
	sp_wait_for_hooks();
	for (u32 i = 0; counters && i < sp_counter_count; i++) {
		sp_close_wide_event(&counters[i].wide);
		free_percpu(counters[i].last_switch);
		sp_platform_free(counters[i].totals);
	}
	sp_platform_free(counters);
	sp_platform_free(owners);
}

static bool create(struct counter *counter, const struct sp_perf_event *event)
{
	counter->last_switch = alloc_percpu(struct mark);
	counter->totals = sp_platform_allocate(SLOTS * sizeof(*counter->totals));
	if (!counter->last_switch || !counter->totals)
		return sp_refuse(ENOMEM, "cannot allocate the counters");
	counter->wide.attributes.type = event->type;
	counter->wide.attributes.config = event->config;
	counter->wide.point = event->point;
	return sp_open_wide_event(&counter->wide);
}

static bool arm(void)
{
	bool armed;

	counters = sp_platform_allocate(sp_counter_count * sizeof(*counters));
	owners = sp_platform_allocate(SLOTS * sizeof(*owners));
	armed = (counters && owners) || sp_refuse(ENOMEM, "cannot allocate the counters");
	for (u32 i = 0; armed && i < sp_counter_count; i++)
		armed = create(&counters[i], &sp_counters[i].event);
	armed = armed && sp_attach_hook(&switches);
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_counter_family = { .arm = arm, .disarm = disarm };
