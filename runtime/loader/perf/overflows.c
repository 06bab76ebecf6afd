/*
 * No kernel counts the overflows whose program it passes over. But an event's own count tells how
 * many were due. That of a clock does not, since a late timer skips ticks: see bpf/events/clocks.h.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "loader/attach/attach.h"
#include "loader/attach/detaching.h"
#include "loader/perf/hotplug.h"
#include "loader/machine.h"
#include "loader/perf/overflows.h"
#include "loader/handler_counts.h"
#include "loader/tasks/task_requests.h"
#include "runner/report.h"

/* Each is -1 while there is none. */
struct cpu_event {
	int attached;
	int counted;
};

struct source {
	struct source *next;
	const struct sp_attachment *attachment;
	struct perf_event_attr attributes;
	struct cpu_event *events;
};

static struct source *sources;

static bool attach_handler(int event, u32 cpu, const void *data)
{
	const struct source *source = data;
	struct cpu_event *own = &source->events[cpu];

	if (source->attributes.disabled && (own->counted = fcntl(event, F_DUPFD_CLOEXEC, 0)) < 0)
		return false;
	own->attached = attach(event, source->attachment->program, source->attachment);
	return own->attached >= 0;
}

static void enable(const struct source *source, u32 cpu)
{
	if (source->events[cpu].counted >= 0)
		ioctl(source->events[cpu].counted, PERF_EVENT_IOC_ENABLE, 0);
}

static void stop_counting(const struct source *source, u32 cpu)
{
	u32 type = source->attributes.type;
	bool is_hardware = type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_BREAKPOINT;
	int *event = &source->events[cpu].counted;
	u64 count, period = source->attributes.sample_period;

	if (*event < 0)
		return;
	ioctl(*event, PERF_EVENT_IOC_DISABLE, 0);
	/* The interrupt of a processor's last overflow may not have come in time. */
	if (read(*event, &count, sizeof(count)) == sizeof(count) && count >= period)
		overflows_due += count / period - is_hardware;
	close(*event);
	*event = -1;
}

static bool renew(u32 cpu)
{
	for (struct source *source = sources; source; source = source->next) {
		int event;

		stop_counting(source, cpu);
		detach_early(&source->events[cpu].attached, 1);
		source->events[cpu].attached = -1;
		event = open_perf_event(&source->attributes, cpu);
		if (event < 0 || !attach_handler(event, cpu, source))
			return false;
		enable(source, cpu);
	}
	return true;
}

bool attach_on_each_cpu(struct perf_event_attr attributes, const char *point, const struct sp_site *site)
{
	static bool watches_clocks;
	const struct sp_attachment *attachment = sp_attachments;
	struct source *source = grow(NULL, sizeof(*source));

	while (&sp_script.sites[attachment->site] != site)
		attachment++;
	if (attachment->kind == SP_CLOCK_PROGRAM && !watches_clocks) {
		attach_to_tracepoint("hrtimer_expire_exit", "sp_watch_clocks");
		watches_clocks = true;
	}
	/* It must not count before it has its program. */
	attributes.disabled = attachment->kind == SP_OVERFLOW_PROGRAM;
	attributes.pinned = true;
	*source = (struct source){
		sources, attachment, attributes, grow(NULL, possible_cpus() * sizeof(*source->events)),
	};
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
		source->events[cpu] = (struct cpu_event){ -1, -1 };
	sources = source;
	return open_on_each_cpu(attributes, point, attach_handler, source);
}

void begin_overflows(void)
{
	for (const struct source *source = sources; source; source = source->next)
		for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
			enable(source, cpu);
	follow_online_cpus(renew);
}

void disarm_overflows(void)
{
	if (sources)
		warn_of_unsampled_cpus();
	while (sources) {
		struct source *source = sources;

		for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
			stop_counting(source, cpu);
		sources = source->next;
		free(source->events);
		free(source);
	}
}
