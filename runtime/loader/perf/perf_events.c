#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loader/machine.h"
#include "loader/perf/perf_events.h"
#include "runner/report.h"

#define RETURN_BIT 1
#define SEMAPHORE_SHIFT 32

int open_perf_event(struct perf_event_attr *attributes, int cpu)
{
	attributes->size = sizeof(*attributes);
	return syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/*
 * A probe that is opened on one CPU runs its program on all, whether or not its event is enabled.
 * Enabling one reschedules each of that CPU's events, so many would take quadratic time.
 */
static int open_probe(const char *kind, const char *option, u64 flags, const char *name, u64 offset)
{
	struct perf_event_attr attributes = {
		.config = flags,
		.config1 = (uintptr_t)name,
		.config2 = offset,
		.disabled = true,
	};
	u64 type;

	if (!read_number_file(&type, "/sys/bus/event_source/devices/%s/type", kind))
		die("this kernel offers BPF no %ss: it needs %s, and /sys mounted; "
		    "try --runtime=kernel", kind, option);
	attributes.type = type;
	return open_perf_event(&attributes, 0);
}

int open_kprobe(struct kernel_point point, bool on_return)
{
	return open_probe("kprobe", "CONFIG_KPROBE_EVENTS", on_return * RETURN_BIT, point.symbol,
			  point.offset);
}

int open_uprobe(int file, u64 offset, u64 semaphore)
{
	char path[32];

	/* By the descriptor, so that it is the very file whose build-id was checked. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return open_probe("uprobe", "CONFIG_UPROBE_EVENTS", semaphore << SEMAPHORE_SHIFT, path, offset);
}

int open_trace_event(u64 id)
{
	/* Disabled for the reason that open_probe() gives. */
	struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT, .config = id, .disabled = true };

	return open_perf_event(&attributes, 0);
}
