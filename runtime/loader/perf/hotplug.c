#include <errno.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/platform.h"
#include "loader/perf/hotplug.h"
#include "loader/machine.h"
#include "loader/perf/perf_events.h"
#include "runner/main_thread_calls.h"
#include "runner/report.h"

#define KERNEL_UEVENTS 1

static struct cpu {
	int witness;	/* an event whose clock stops for good when the CPU goes offline */
	bool came_late;
} *cpus;

static bool (*renew_events)(u32 cpu);

static int open_witness(u32 cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
	};

	return open_perf_event(&attributes, cpu);
}

static u64 time_enabled(int witness)
{
	struct { u64 count, time_enabled; } reading;

	return read(witness, &reading, sizeof(reading)) == sizeof(reading) ? reading.time_enabled : 0;
}

static bool is_running(int witness)
{
	u64 before = time_enabled(witness);

	/* A board's scheduler clock may move only with its ticks, of up to 10 ms. */
	for (int tries = 0; tries < 30; tries++) {
		if (time_enabled(witness) != before)
			return true;
		usleep(1000);
	}
	return false;
}

static bool is_online(u32 cpu)
{
	int witness = open_witness(cpu);

	return witness >= 0 && !close(witness);
}

static bool lacks_events(u32 cpu)
{
	return is_online(cpu) && !is_running(cpus[cpu].witness);
}

void watch_online_cpus(void)
{
	if (cpus)
		return;
	cpus = grow(NULL, possible_cpus() * sizeof(*cpus));
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
		cpus[cpu] = (struct cpu){ .witness = open_witness(cpu) };
}

static void catch_up(sp_unused void *nothing)
{
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		int witness;

		if (!lacks_events(cpu))
			continue;
		cpus[cpu].came_late = true;
		/* First, so that it stops if the CPU goes again meanwhile. */
		witness = open_witness(cpu);
		if (renew_events(cpu)) {
			close(cpus[cpu].witness);
			cpus[cpu].witness = witness;
		} else {
			close(witness);
		}
	}
}

static void *listen_to_kernel(sp_unused void *nothing)
{
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS };
	int uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	char text[64] = "";
	u32 cpu;

	if (bind(uevents, (void *)&kernel, sizeof(kernel)))
		return NULL;
	call_on_main_thread(catch_up, NULL);
	for (;;) {
		bool has_overflowed = recv(uevents, text, sizeof(text) - 1, 0) < 0 && errno == ENOBUFS;

		if (has_overflowed || sscanf(text, "online@/devices/system/cpu/cpu%u", &cpu) == 1)
			call_on_main_thread(catch_up, NULL);
	}
}

void follow_online_cpus(bool (*renew)(u32 cpu))
{
	if (renew_events)
		return;
	renew_events = renew;
	start_thread(listen_to_kernel, NULL);
}

static void warn_of(u32 cpu, const char *lacking)
{
	report_warning("CPU %u came online during the run, and had no %s after that; "
		       "--runtime=kernel follows such a CPU", cpu, lacking);
}

void warn_of_unsampled_cpus(void)
{
	for (u32 cpu = 0; cpus && cpu < possible_cpus(); cpu++)
		if (lacks_events(cpu))
			warn_of(cpu, "samples or watchpoints");
}

void warn_of_uncounted_cpus(void)
{
	for (u32 cpu = 0; cpus && cpu < possible_cpus(); cpu++)
		if (cpus[cpu].came_late || lacks_events(cpu))
			warn_of(cpu, "counters");
}
