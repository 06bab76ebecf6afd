/* Attaches the programs of bpf/tasks/task_finder.h, and shows them the tasks that are already there. */
#include <stdlib.h>
#include <unistd.h>

#include "core/handler.h"
#include "core/target_queries.h"
#include "loader/attach/attach.h"
#include "loader/events.h"
#include "loader/object.h"
#include "loader/tasks/task_requests.h"
#include "loader/tasks/task_sites.h"
#include "runner/report.h"

/* Returns how many descriptors it has added to `links`, if that is given. */
static u32 attach_handlers(const char *tracepoint, enum sp_task_step first, enum sp_task_step last,
			   int *links)
{
	u32 count = 0;

	for (enum sp_task_step step = first; step <= last; step++) {
		for (u32 i = 0; i < sp_task_program_count; i++) {
			int link;

			if (sp_task_programs[i].step != step)
				continue;
			link = attach_to_tracepoint(tracepoint, sp_task_programs[i].attachment->program);
			if (links)
				links[count++] = link;
		}
	}
	return count;
}

static void size_maps(void)
{
	resize_map("sp_tasks", sp_limits.maxtasks);
}

static bool arm(void)
{
	attach_to_tracepoint("sched_process_exit", "sp_note_exit");
	attach_handlers("sched_process_exit", SP_STEP_THREAD_END, SP_STEP_END, NULL);
	attach_to_tracepoint("sched_process_exec", "sp_note_exec");
	attach_handlers("sched_process_exec", SP_STEP_THREAD_END, SP_STEP_BEGIN, NULL);
	attach_to_tracepoint("sched_process_fork", "sp_note_fork");
	attach_handlers("sched_process_fork", SP_STEP_BEGIN, SP_STEP_THREAD_BEGIN, NULL);
	return true;
}

static void begin(void)
{
	struct sp_task_request request = { .is_following = true, .has_target = sp_session.target };
	int *links = grow(NULL, (sp_task_program_count + 1) * sizeof(*links));
	u32 count = 1;

	/* The command of -c is a copy of the runner until it calls exec. */
	request.left_out = target_is_command() ? sp_session.target : 0;
	links[0] = attach_to_tracepoint("task_rename", "sp_visit_task");
	count += attach_handlers("task_rename", SP_STEP_BEGIN, SP_STEP_THREAD_BEGIN, links + 1);
	do {
		make_request(&request);
		take_records();
	} while (request.task && !sp_session.stopping);

	request.thread = 0;
	write_entry(map_named("sp_request"), 0, &request);
	while (count)
		close(links[--count]);
	free(links);
}

static void disarm(void)
{
	u64 has_overflowed;

	read_entry(map_named("sp_overflow"), 0, &has_overflowed);
	if (has_overflowed)
		sp_give_up(&event_context, SP_TOO_MANY_TASKS, SP_VALUES(SP_NUMBER(sp_limits.maxtasks)));
}

const struct sp_family sp_bpf_task_family = {
	.prepare = size_maps, .arm = arm, .begin = begin, .disarm = disarm
};
