/* The perf events that @perf reads: see bpf/events/counters.h. */
#include <stdio.h>

#include "loader/attach/attach.h"
#include "loader/perf/hotplug.h"
#include "loader/object.h"
#include "loader/tasks/task_requests.h"
#include "loader/perf/per_cpu_events.h"

static bool store(int event, u32 cpu, const void *map_name)
{
	return !bpf_map_update_elem(map_named(map_name), &cpu, &event, BPF_ANY);
}

static bool arm(void)
{
	for (u32 i = 0; i < sp_counter_count; i++) {
		const struct sp_perf_event *event = &sp_counters[i].event;
		struct perf_event_attr attributes = { .type = event->type, .config = event->config };
		char map_name[32];

		snprintf(map_name, sizeof(map_name), "sp_counter_%u", i);
		if (!open_on_each_cpu(attributes, event->point, store, map_name))
			return false;
	}
	attach_to_tracepoint("sched_switch", "sp_credit_thread");
	return true;
}

const struct sp_family sp_counter_family = { .arm = arm, .disarm = warn_of_uncounted_cpus };
