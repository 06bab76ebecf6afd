/* Hardware watchpoints on the kernel's memory. */
#include <linux/hw_breakpoint.h>
#include <linux/sched/task.h>

#include "module/compat/watchpoints.h"
#include "module/events/perf_events.h"
#include "module/event.h"
#include "module/arch/watch_arm64.h"
#include "core/handler.h"
#include "core/platform.h"

struct access {
	struct task_struct *task;
	unsigned long instruction;
};

static struct sp_wide_event *events;
/* For each site, an access that was reported and has yet to happen. */
static struct access __percpu *unfinished;
static const char *exclusive;

static void on_access(struct perf_event *event, __always_unused struct perf_sample_data *data,
		      struct pt_regs *registers)
{
	const struct sp_watch_site *watch = event->overflow_handler_context;
	struct access this = { current, instruction_pointer(registers) };
	struct access *reported = raw_cpu_ptr(unfinished) + (watch - sp_watch_sites);

	if (sp_is_exclusive_access(registers)) {
		sp_avert(event);
		WRITE_ONCE(exclusive, watch->point);
		sp_request_stop();
		return;
	}
	if (reported->task != this.task || reported->instruction != this.instruction)
		sp_fire(watch->site, watch->site->handler, (struct sp_frame){ .registers = registers });
	*reported = sp_will_trap_again(registers) ? this : (struct access){ NULL, 0 };
}

static void take_over(struct perf_event *event)
{
	sp_keep_stepping(event);
	event->overflow_handler = on_access;
}

static void disarm(void)
{
	for (u32 i = 0; events && i < sp_watch_site_count; i++)
		sp_close_wide_event(&events[i]);
	sp_platform_free(events);
	free_percpu(unfinished);
	if (exclusive)
		sp_give_up(&sp_phase_context, "%s is a lock or an atomic variable, which this processor "
			   "cannot update while it is watched; probe the functions that use it",
			   SP_VALUES(SP_STRING(sp_c_string(exclusive))));
}

static bool arm(void)
{
	bool armed;

	if (!SP_CAN_WATCH)
		return sp_refuse(0, "this kernel cannot step past a module's watchpoint; "
				    "use --runtime=bpf");
	events = sp_platform_allocate(sp_watch_site_count * sizeof(*events));
	unfinished = __alloc_percpu(sp_watch_site_count * sizeof(*unfinished), sizeof(long));
	armed = (events && unfinished) || sp_refuse(ENOMEM, "cannot allocate the watchpoints");
	for (u32 i = 0; armed && i < sp_watch_site_count; i++) {
		const struct sp_watch_site *watch = &sp_watch_sites[i];
		unsigned long slide = watch->anchor ? (unsigned long)&init_task - watch->anchor : 0;

		hw_breakpoint_init(&events[i].attributes);
		events[i].attributes.bp_addr = watch->address + slide;
		events[i].attributes.bp_len = watch->length;
		events[i].attributes.bp_type = watch->on_read ? HW_BREAKPOINT_RW : HW_BREAKPOINT_W;
		events[i].prepare = take_over;
		events[i].site = watch;
		events[i].point = watch->point;
		armed = sp_open_wide_event(&events[i]);
	}
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_watch_family = { .arm = arm, .disarm = disarm };
