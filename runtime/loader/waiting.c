#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/platform.h"
#include "loader/scratch.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/perf/perf_events.h"
#include "loader/waiting.h"
#include "runner/report.h"

/* A look at a scratch area that is not mapped copies all of it. */
#define MOST_BYTES_LOOKED_AT (8 << 20)
#define FEWEST_LOOKS 64
#define LONGEST_LOOK_NS 500000
#define LOOK_INTERVAL_US 1000

/* The kernel waits for running programs whenever a map of maps is changed. */
static void wait_for_grace_period(void)
{
	static int inner, outer;
	u32 first = 0;

	if (!outer) {
		LIBBPF_OPTS(bpf_map_create_opts, options);

		inner = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(u32), sizeof(u32), 1, NULL);
		options.inner_map_fd = inner;
		outer = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, NULL, sizeof(u32), sizeof(u32), 1,
				       &options);
	}
	if (bpf_map_update_elem(outer, &first, &inner, BPF_ANY))
		die("cannot wait for the running handlers: %m; %s", advice_for(errno));
}

/* Reading an event interrupts its CPU, and so does the work of a barrier that handlers go without. */
static bool interrupt_each_cpu(void)
{
	static int *events;
	u64 count;

	events = events ?: memset(grow(NULL, possible_cpus() * sizeof(int)), -1,
				  possible_cpus() * sizeof(int));
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		struct perf_event_attr idle = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };

		if (events[cpu] < 0)
			events[cpu] = open_perf_event(&idle, cpu);
		if (events[cpu] < 0 && errno == ENODEV)
			continue;	/* It is offline. */
		if (read(events[cpu], &count, sizeof(count)) != sizeof(count))
			return false;
	}
	return true;
}

static bool sees_all_scratch_free(void)
{
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		u64 deadline = sp_platform_now_ns() + LONGEST_LOOK_NS;

		for (int looks = 1; read_scratch(cpu)->busy; looks++)
			if (looks >= FEWEST_LOOKS && sp_platform_now_ns() > deadline)
				return false;
	}
	return true;
}

/* A grace period does not cover sleepable programs. They hold no scratch area while they sleep. */
void wait_for_programs(void)
{
	wait_for_grace_period();
	if (!has_sleepable_programs)
		return;
	while (!sees_all_scratch_free())
		usleep(LOOK_INTERVAL_US);
}

/*
 * After the first interrupt, a handler that has not seen our writes shows in its scratch area.
 * After the second, all that it wrote before it left the scratch area has reached us.
 */
void wait_for_handlers(void)
{
	u64 copied = scratch_is_mapped() ? 0 :
		(u64)lookup_size(find_map("sp_scratch_map")) * possible_cpus();

	if (copied > MOST_BYTES_LOOKED_AT ||
	    !interrupt_each_cpu() || !sees_all_scratch_free() || !interrupt_each_cpu())
		wait_for_programs();
}
