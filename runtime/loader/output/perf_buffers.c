/* For kernels without a ring buffer: one perf buffer for each CPU, merged by time. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/platform.h"
#include "loader/output/buffers.h"
#include "loader/machine.h"
#include "loader/perf/perf_events.h"
#include "runner/report.h"

struct sample {
	struct perf_event_header header;
	u64 time;
	u32 size;
} __attribute__((__packed__));

struct buffer {
	struct perf_event_mmap_page *control;
	const char *data;
	u64 head, tail;
	struct sample next;	/* the one at the tail, while that is not the head */
};

static struct buffer *buffers;
static u32 buffer_count, capacity;

static void prepare(struct bpf_map *map, u32 bytes_per_cpu)
{
	capacity = bytes_per_cpu;
	bpf_map__set_max_entries(map, possible_cpus());
}

static int open_buffer(u32 cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
		.sample_period = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = capacity / 4,
	};
	int event = open_perf_event(&attributes, cpu);
	char *memory;

	if (event < 0 && errno == ENODEV)
		return -1;	/* The CPU is offline. */
	if (event < 0)
		die("cannot open a perf buffer: %m; the kernel needs CONFIG_PERF_EVENTS");
	memory = mmap(NULL, page_size() + capacity, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	if (memory == MAP_FAILED)
		die("cannot map an output buffer of %u bytes: %m; choose a smaller one with -s", capacity);
	buffers[buffer_count++] =
		(struct buffer){ .control = (void *)memory, .data = memory + page_size() };
	return event;
}

static int open_buffers(struct bpf_map *map)
{
	int all = epoll_create1(EPOLL_CLOEXEC);

	buffers = grow(NULL, possible_cpus() * sizeof(*buffers));
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		struct epoll_event readable = { .events = EPOLLIN };
		int event = open_buffer(cpu);

		if (event >= 0 && (bpf_map_update_elem(bpf_map__fd(map), &cpu, &event, BPF_ANY) ||
				   epoll_ctl(all, EPOLL_CTL_ADD, event, &readable)))
			die("cannot connect the output buffer of CPU %u: %m", cpu);
	}
	return all;
}

static void copy_out(const struct buffer *buffer, u64 position, void *to, u32 size)
{
	u32 start = position & (capacity - 1);
	u32 first = size < capacity - start ? size : capacity - start;

	memcpy(to, buffer->data + start, first);
	memcpy((char *)to + first, buffer->data, size - first);
}

/* Notices of loss are passed over, as the handlers count what they drop. */
static void find_sample(struct buffer *buffer)
{
	for (; buffer->tail != buffer->head; buffer->tail += buffer->next.header.size) {
		copy_out(buffer, buffer->tail, &buffer->next, sizeof(buffer->next));
		if (buffer->next.header.type == PERF_RECORD_SAMPLE)
			break;
	}
	__atomic_store_n(&buffer->control->data_tail, buffer->tail, __ATOMIC_RELEASE);
}

static struct buffer *oldest_before(u64 time)
{
	struct buffer *oldest = NULL;

	for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
		if (buffer->tail != buffer->head && buffer->next.time <= time) {
			oldest = buffer;
			time = buffer->next.time;
		}
	}
	return oldest;
}

/* A later sample must wait: its cause may have reached another buffer after that was looked at. */
static void drain(batch_taker *take)
{
	static _Alignas(u64) char batch[1 << 16];
	u64 now = sp_platform_now_ns();
	struct buffer *buffer;

	for (buffer = buffers; buffer < buffers + buffer_count; buffer++) {
		buffer->head = __atomic_load_n(&buffer->control->data_head, __ATOMIC_ACQUIRE);
		find_sample(buffer);
	}
	while ((buffer = oldest_before(now))) {
		u16 size = buffer->next.size;

		copy_out(buffer, buffer->tail + sizeof(struct sample), batch, size);
		buffer->tail += buffer->next.header.size;
		find_sample(buffer);
		take(batch, size);
	}
}

const struct buffer_kind perf_buffer_kind = { prepare, open_buffers, drain };
