#include <linux/cpuhotplug.h>
#include <linux/workqueue.h>

#include "module/events/perf_events.h"
#include "module/user/probed_files.h"
#include "module/event.h"
#include "module/tasks/target_set.h"
#include "core/sites/perf_advice.h"

static LIST_HEAD(wide_events);
static DEFINE_MUTEX(wide_events_lock);
static struct cpumask newcomers;
static int hotplug_state;

static int open_on(struct sp_wide_event *wide, int cpu)
{
	struct perf_event *event = perf_event_create_kernel_counter(&wide->attributes, cpu, NULL,
								    wide->on_overflow, NULL);

	if (IS_ERR(event))
		return PTR_ERR(event);
	event->overflow_handler_context = (void *)wide->site;
	if (wide->prepare)
		wide->prepare(event);
	perf_event_enable(event);
	if (event->state == PERF_EVENT_STATE_ERROR) {
		perf_event_release_kernel(event);
		return -EBUSY;
	}
	WRITE_ONCE(*per_cpu_ptr(wide->events, cpu), event);
	return 0;
}

static void close_on(struct sp_wide_event *wide, int cpu)
{
	struct perf_event *event = xchg(per_cpu_ptr(wide->events, cpu), NULL);

	/* This interrupts the CPU, and frees the event after a grace period: no reader loses it. */
	if (event)
		perf_event_release_kernel(event);
}

/* An event dies with its CPU. A new one cannot be made while CPUs are locked, so a work does it. */
static void welcome(__always_unused struct work_struct *work)
{
	struct sp_wide_event *wide;
	int cpu;

	mutex_lock(&wide_events_lock);
	for_each_possible_cpu(cpu) {
		if (!cpumask_test_and_clear_cpu(cpu, &newcomers))
			continue;
		list_for_each_entry(wide, &wide_events, link) {
			close_on(wide, cpu);
			open_on(wide, cpu);
		}
	}
	mutex_unlock(&wide_events_lock);
}

static DECLARE_WORK(welcoming, welcome);

static int on_cpu_online(unsigned int cpu)
{
	cpumask_set_cpu(cpu, &newcomers);
	schedule_work(&welcoming);
	return 0;
}

static int open_everywhere(struct sp_wide_event *wide)
{
	int cpu, error = -ENODEV, found;

	for_each_online_cpu(cpu) {
		found = open_on(wide, cpu);
		if (found && cpu_online(cpu))
			return found;
		error = found ? error : 0;
	}
	return error;
}

bool sp_open_wide_event(struct sp_wide_event *wide)
{
	int error;

	wide->attributes.size = sizeof(wide->attributes);
	wide->attributes.disabled = true;
	wide->attributes.pinned = true;
	if (hotplug_state <= 0)
		hotplug_state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "stapy:online",
							  on_cpu_online, NULL);
	wide->events = alloc_percpu(struct perf_event *);
	error = min(hotplug_state, 0);
	if (wide->events) {
		mutex_lock(&wide_events_lock);
		list_add_tail(&wide->link, &wide_events);
		error = error ?: open_everywhere(wide);
		mutex_unlock(&wide_events_lock);
	} else {
		error = -ENOMEM;
	}
	return !error || sp_refuse_perf_event(-error, wide->attributes.type, wide->point);
}

void sp_close_wide_event(struct sp_wide_event *wide)
{
	int cpu;

	if (wide->events) {
		mutex_lock(&wide_events_lock);
		list_del(&wide->link);
		mutex_unlock(&wide_events_lock);
		for_each_possible_cpu(cpu)
			close_on(wide, cpu);
		free_percpu(wide->events);
	}
	if (list_empty(&wide_events) && hotplug_state > 0) {
		cpuhp_remove_state_nocalls(hotplug_state);
		hotplug_state = 0;
		cancel_work_sync(&welcoming);
	}
}

bool sp_is_counted(const struct sp_perf_event *event, struct task_struct *task)
{
	struct inode *running;

	if (!event->executable)
		return true;
	running = task->flags & PF_KTHREAD ? NULL : sp_executable_of(task->mm);
	return sp_is_probed_file(event->executable - 1, running) && sp_is_traced(task);
}
