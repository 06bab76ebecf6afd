/* Perf events that are open on every CPU, those that come online later included. */
#ifndef SP_PERF_EVENTS_H
#define SP_PERF_EVENTS_H

#include <linux/perf_event.h>

#include "core/sites/facility_sites.h"

struct sp_wide_event {
	/* The owner sets these. */
	struct perf_event_attr attributes;
	perf_overflow_handler_t on_overflow;
	const void *site;	/* each event's overflow_handler_context */
	const char *point;
	void (*prepare)(struct perf_event *event);	/* optional: before it is enabled */

	struct perf_event *__percpu *events;	/* read these with preemption off */
	struct list_head link;
};

/* False after sp_refuse(). Either way it must be closed. */
bool sp_open_wide_event(struct sp_wide_event *wide);
/* Returns once its handler is no longer running. It does nothing to one that is all zeros. */
void sp_close_wide_event(struct sp_wide_event *wide);

/* Whether the event is about this task. */
bool sp_is_counted(const struct sp_perf_event *event, struct task_struct *task);

#endif
