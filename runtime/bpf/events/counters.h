/* @perf. As in module/counters.c, whoever leaves a CPU is credited with what it counted meanwhile. */
#ifndef SP_BPF_COUNTERS_H
#define SP_BPF_COUNTERS_H

#include "bpf/handler.h"

#define SP_MOST_COUNTED_THREADS 32768
#define SP_COUNTER_TRIES 3

struct sp_counts {
	u64 switches;
	u64 events[SP_COUNTER_COUNT];
};

SP_HELPER(55, int, perf_event_read_value, void *map, u64 flags, void *to, u64 size);

/* libbpf gives such a map an entry for each CPU. */
#define SP_EVENTS_MAP(number) SP_MAP(sp_counter_##number, SP_PERF_EVENT_ARRAY, 4, 4, 0);
SP_EACH_COUNTER(SP_EVENTS_MAP)

/* The first entry is as of the CPU's last switch, and the second stays zero. */
SP_MAP(sp_cpu_counts, SP_PERCPU_ARRAY, 4, sizeof(struct sp_counts), 2);
SP_MAP(sp_thread_counts, SP_HASH, 8, sizeof(struct sp_counts), SP_MOST_COUNTED_THREADS);

/* -1 if it is not running on this CPU. */
sp_inline s64 sp_count_here(void *events)
{
	u64 count_and_times[3];

	if (bpf_perf_event_read_value(events, BPF_F_CURRENT_CPU, count_and_times, sizeof(count_and_times)))
		return -1;
	return count_and_times[0];
}

sp_inline void sp_credit(void *events, volatile u64 *last, volatile u64 *total)
{
	s64 now = sp_count_here(events);

	if (now < 0)
		return;
	*total += now - *last;
	*last = now;
}

sp_inline struct sp_counts *sp_counts_of(u64 task)
{
	struct sp_counts *own = bpf_map_lookup_elem(&sp_thread_counts, &task), *zeros;
	struct sp_scratch *c;

	if (own || !(zeros = sp_entry_of(&sp_cpu_counts, 1)))
		return own;
	bpf_map_update_elem(&sp_thread_counts, &task, zeros, BPF_NOEXIST);
	own = bpf_map_lookup_elem(&sp_thread_counts, &task);
	if (!own && (c = sp_entry_of(&sp_scratch_map, bpf_get_smp_processor_id())))
		c->counts.missed++;
	return own;
}

sp_section("raw_tracepoint") int sp_credit_thread(sp_unused void *arguments)
{
	struct sp_counts *last = sp_entry_of(&sp_cpu_counts, 0);
	u64 task = bpf_get_current_task(), unowned = 0;
	struct sp_counts *own = sp_counts_of(task);
	u32 exit_state = 0;

	if (!last)
		return 0;
#define SP_CREDIT(n) sp_credit(&sp_counter_##n, &last->events[n], own ? &own->events[n] : &unowned);
	SP_EACH_COUNTER(SP_CREDIT)
	if (own)
		own->switches++;
	bpf_probe_read_kernel(&exit_state, sizeof(exit_state), task + SP_EXIT_STATE_AT);
	if (exit_state)
		bpf_map_delete_elem(&sp_thread_counts, &task);
	return 0;
}

/* A handler on user code may be preempted, and must then start again. */
sp_inline s64 sp_thread_count(struct sp_scratch *c, void *events, u32 number)
{
	volatile struct sp_counts *own = sp_counts_of(bpf_get_current_task());
	volatile struct sp_counts *last = sp_entry_of(&sp_cpu_counts, 0);

	sp_unrolled for (int i = 0; i < SP_COUNTER_TRIES; i++) {
		u64 switches = own ? own->switches : 0;
		s64 now = sp_count_here(events);

		if (now < 0 || !own || !last)
			break;
		c->word = own->events[number] + now - last->events[number];
		if (own->switches == switches)
			return c->word;
	}
	sp_fail(c, SP_IDLE_COUNTER, 0);
	return 0;
}

sp_inline s64 sp_read_counter(struct sp_scratch *c, s64 number)
{
#define SP_IF_WANTED(n) number == n ? sp_thread_count(c, &sp_counter_##n, n) :
	return SP_EACH_COUNTER(SP_IF_WANTED) 0;
}

#endif
