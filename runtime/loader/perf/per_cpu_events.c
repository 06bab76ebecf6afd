#include <errno.h>

#include "core/sites/perf_advice.h"
#include "loader/perf/hotplug.h"
#include "loader/machine.h"
#include "loader/perf/per_cpu_events.h"

bool open_on_each_cpu(struct perf_event_attr attributes, const char *point,
		      bool (*use)(int event, u32 cpu, const void *data), const void *data)
{
	bool is_open = false;
	int error = ENODEV;

	watch_online_cpus();
	attributes.pinned = true;
	/* ENODEV is the answer of a CPU that is offline. */
	for (u32 cpu = 0; cpu < possible_cpus() && error == ENODEV; cpu++) {
		int event = open_perf_event(&attributes, cpu);

		if (event >= 0 && use(event, cpu, data))
			is_open = true;
		else
			error = errno;
	}
	return (is_open && error == ENODEV) || sp_refuse_perf_event(error, attributes.type, point);
}
