/*
 * libbpf's reader takes the positions to be as wide as its own long, and so fails as a 32-bit
 * process on a 64-bit kernel. This one reads the low half of one, and writes all of the other.
 */
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/output/buffers.h"
#include "loader/machine.h"
#include "loader/uapi_additions.h"
#include "runner/report.h"

#define MOST_BYTES (1U << 30)

static u32 capacity;
static u64 *consumer;
static const u32 *producer;
/* Mapped twice in a row, so that no record wraps around. */
static const char *data;

static void prepare(struct bpf_map *map, u32 bytes_per_cpu)
{
	capacity = bytes_per_cpu;
	for (long cpus = 1; cpus < sysconf(_SC_NPROCESSORS_ONLN) && capacity < MOST_BYTES; cpus *= 2)
		capacity *= 2;
	bpf_map__set_max_entries(map, capacity);
}

static int open_ring(struct bpf_map *map)
{
	size_t page = page_size();
	int ring = bpf_map__fd(map);

	consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
	producer = mmap(NULL, page + 2 * (size_t)capacity, PROT_READ, MAP_SHARED, ring, page);
	if (consumer == MAP_FAILED || producer == MAP_FAILED)
		die("cannot map an output buffer of %u bytes: %m; choose a smaller one with -s", capacity);
	data = (const char *)producer + page;
	return ring;
}

static void drain(batch_taker *take)
{
	u32 end = __atomic_load_n(producer, __ATOMIC_ACQUIRE);

	for (u64 position = *consumer; (u32)position != end;) {
		const char *record = data + (position & (capacity - 1));
		u32 header = __atomic_load_n((const u32 *)record, __ATOMIC_ACQUIRE);
		u32 size = header & ~(RING_BUSY | RING_DISCARDED);

		if (header & RING_BUSY)
			return;
		if (!(header & RING_DISCARDED))
			take(record + RING_HEADER_SIZE, size);
		position += RING_HEADER_SIZE + ((size + 7) & ~7U);
		__atomic_store_n(consumer, position, __ATOMIC_RELEASE);
	}
}

const struct buffer_kind ring_buffer_kind = { prepare, open_ring, drain };
