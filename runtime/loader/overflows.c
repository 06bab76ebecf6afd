/*
 * No kernel counts the overflows whose program it passes over. But an event's own count tells how
 * many were due. That of a clock does not, since a late timer skips ticks: see bpf/clocks.h.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "loader/attach.h"
#include "loader/hotplug.h"
#include "loader/overflows.h"
#include "loader/tally.h"
#include "loader/task_requests.h"
#include "runner/report.h"

struct counted_event {
	int descriptor;
	u64 period;
	bool is_hardware;
};

struct request {
	const struct sp_attachment *attachment;
	const struct perf_event_attr *attributes;
};

static struct counted_event *events;
static u32 event_count;

static bool attach_handler(int event, sp_unused u32 cpu, const void *data)
{
	const struct request *request = data;
	const struct perf_event_attr *attributes = request->attributes;

	if (attributes->disabled) {
		events = grow(events, (event_count + 1) * sizeof(*events));
		events[event_count] = (struct counted_event){
			fcntl(event, F_DUPFD_CLOEXEC, 0), attributes->sample_period,
			attributes->type != PERF_TYPE_SOFTWARE && attributes->type != PERF_TYPE_BREAKPOINT,
		};
		if (events[event_count++].descriptor < 0)
			return false;
	}
	return attach(event, request->attachment->program, request->attachment) >= 0;
}

bool attach_on_each_cpu(struct perf_event_attr attributes, const char *point, const struct sp_site *site)
{
	static bool watches_clocks;
	struct request request = { sp_attachments, &attributes };

	while (&sp_script.sites[request.attachment->site] != site)
		request.attachment++;
	if (request.attachment->kind == SP_CLOCK_PROGRAM && !watches_clocks) {
		attach_to_tracepoint("hrtimer_expire_exit", "sp_watch_clocks");
		watches_clocks = true;
	}
	/* It must not count before it has its program. */
	attributes.disabled = request.attachment->kind == SP_OVERFLOW_PROGRAM;
	return open_on_each_cpu(attributes, point, attach_handler, &request);
}

void begin_overflows(void)
{
	for (u32 i = 0; i < event_count; i++)
		ioctl(events[i].descriptor, PERF_EVENT_IOC_ENABLE, 0);
}

void disarm_overflows(void)
{
	while (event_count) {
		const struct counted_event *event = &events[--event_count];
		u64 count;

		ioctl(event->descriptor, PERF_EVENT_IOC_DISABLE, 0);
		/* The interrupt of a processor's last overflow may not have come in time. */
		if (read(event->descriptor, &count, sizeof(count)) == sizeof(count) && count >= event->period)
			overflows_due += count / event->period - event->is_hardware;
		close(event->descriptor);
	}
	warn_of_late_cpus();
}
