#include <linux/irq_work.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "module/ring.h"
#include "core/output.h"
#include "core/platform.h"
#include "core/session.h"

#define READ_INTERVAL_MS 20
/* A read ends here, so that the runner formats it while it is still in the cache. */
#define ENOUGH_TO_READ SZ_64K

/* What one handler staged, after its origin if the runner asked for those. */
struct batch {
	u64 time;
	u32 size;
} __packed;

/* One producer and one consumer. The positions only grow, and wrap around. */
struct ring {
	char *data;
	u32 head;
	u64 dropped;

	u32 tail ____cacheline_aligned;
	u32 readable;		/* the head, as the reader last saw it */
	struct batch next;	/* the one at the tail, while tail != readable */
	u64 dropped_seen;	/* before the head was */
	u64 dropped_told;
	u64 last_time;		/* of what was read */
} ____cacheline_aligned;

DECLARE_WAIT_QUEUE_HEAD(sp_waiters);

/* The last ring is that of the begin, end and error probes. */
static struct ring *rings;
static u32 ring_count, ring_size, urgent_reserve;
static bool rings_are_ready, reader_is_wanted, rings_are_closed;

static void wake_waiters(__always_unused struct irq_work *work)
{
	wake_up_all(&sp_waiters);
}

/* A handler may have interrupted the scheduler, so it must not wake anyone itself. */
static struct irq_work wakeup = { .func = wake_waiters };

void sp_platform_stopping(void)
{
	irq_work_queue(&wakeup);
}

static void call_reader(void)
{
	WRITE_ONCE(reader_is_wanted, true);
	irq_work_queue(&wakeup);
}

static u64 default_size(void)
{
	struct sysinfo memory;

	if (!sp_script.prints_on_events)
		return 0;
	si_meminfo(&memory);
	return min_t(u64, SZ_2M, (u64)(memory.totalram / 128 / nr_cpu_ids) * PAGE_SIZE);
}

sp_cold bool sp_create_rings(u64 size)
{
	bool allocated;

	urgent_reserve = 2 * sp_message_size() + SZ_1K;
	size = clamp_t(u64, size ?: default_size(), sp_staging_size() + 2 * urgent_reserve, SZ_1G);
	ring_size = roundup_pow_of_two(size);

	rings = sp_platform_allocate((nr_cpu_ids + 1) * sizeof(*rings));
	allocated = rings;
	for (; allocated && ring_count <= nr_cpu_ids; ring_count++) {
		rings[ring_count].data = sp_platform_allocate(ring_size);
		allocated = rings[ring_count].data;
	}
	smp_store_release(&rings_are_ready, allocated);
	return allocated || sp_refuse(0, "there is not enough memory for output buffers of %d bytes "
					 "per CPU; choose smaller ones with -s", SP_NUMBER(ring_size));
}

sp_cold void sp_destroy_rings(void)
{
	irq_work_sync(&wakeup);
	for (u32 i = 0; i < ring_count; i++)
		sp_platform_free(rings[i].data);
	sp_platform_free(rings);
}

static u32 used(const struct ring *ring)
{
	return ring->head - smp_load_acquire(&ring->tail);
}

/* How much of `size` bytes at `position` comes before the ring wraps around. */
static u32 first_part(u32 position, u32 size)
{
	return min(size, ring_size - (position & (ring_size - 1)));
}

static char *at(const struct ring *ring, u32 position)
{
	return ring->data + (position & (ring_size - 1));
}

static noinline void put_in_parts(struct ring *ring, u32 position, const void *data, u32 size)
{
	u32 first = first_part(position, size);

	memcpy(at(ring, position), data, first);
	memcpy(ring->data, data + first, size - first);
}

static noinline void get_in_parts(const struct ring *ring, u32 position, void *data, u32 size)
{
	u32 first = first_part(position, size);

	memcpy(data, at(ring, position), first);
	memcpy(data + first, ring->data, size - first);
}

static __always_inline void put(struct ring *ring, u32 position, const void *data, u32 size)
{
	if (likely(first_part(position, size) == size))
		memcpy(at(ring, position), data, size);
	else
		put_in_parts(ring, position, data, size);
}

static __always_inline void get(const struct ring *ring, u32 position, void *data, u32 size)
{
	if (likely(first_part(position, size) == size))
		memcpy(data, at(ring, position), size);
	else
		get_in_parts(ring, position, data, size);
}

static struct sp_origin_record origin_record(u64 time, u64 dropped, u32 cpu, u32 probe)
{
	return (struct sp_origin_record){
		{ SP_RECORD_ORIGIN, sizeof(struct sp_origin_record) }, { time, dropped, cpu, probe },
	};
}

static noinline void put_origin(struct ring *ring, const struct sp_context *c, u64 time)
{
	u32 cpu = c->is_phase ? raw_smp_processor_id() : c->cpu_slot;
	struct sp_origin_record record =
		origin_record(time, c->is_phase ? 0 : ring->dropped, cpu, sp_probe_of(c));

	put_in_parts(ring, ring->head + sizeof(struct batch), &record, sizeof(record));
}

static noinline sp_cold bool wait_for_room(const struct ring *ring, u32 size, u32 room)
{
	call_reader();
	return !wait_event_killable(sp_waiters, used(ring) + size <= room);
}

void sp_platform_deliver(struct sp_context *c, bool urgent)
{
	struct ring *ring = &rings[c->is_phase ? ring_count - 1 : c->cpu_slot];
	u32 room = ring_size - (urgent ? 0 : urgent_reserve);
	u32 origin_size = sp_session.tells_origins * sizeof(struct sp_origin_record);
	u32 size = sizeof(struct batch) + origin_size + c->staged;
	struct batch batch;

	if (unlikely(used(ring) + size > room) && !(c->may_sleep && wait_for_room(ring, size, room))) {
		ring->dropped += c->staged_records;
		return;
	}

	batch = (struct batch){ sp_platform_now_ns(), origin_size + c->staged };
	put(ring, ring->head, &batch, sizeof(batch));
	if (unlikely(origin_size))
		put_origin(ring, c, batch.time);
	put(ring, ring->head + sizeof(batch) + origin_size, c->staging, c->staged);
	smp_store_release(&ring->head, ring->head + size);

	if (urgent || (used(ring) > ring_size / 4 && !READ_ONCE(reader_is_wanted)))
		call_reader();
}

/* One read(). A copy to user space costs more than a batch does, so batches go there together. */
struct reading {
	char __user *buffer;
	size_t room;		/* in the buffer, once what is gathered is there too */
	size_t filled;
	u32 gathered;
	bool has_faulted;
};

static char gathering[SZ_4K];

static void copy_gathered(struct reading *reading)
{
	u32 size = min_t(u32, reading->gathered, sizeof(gathering));

	if (copy_to_user(reading->buffer + reading->filled, gathering, size))
		reading->has_faulted = true;
	reading->filled += size;
	reading->gathered = 0;
}

/* Where the next `size` bytes go. They must fit into the buffer, and into `gathering`. */
static void *gather(struct reading *reading, u32 size)
{
	if (reading->gathered + size > sizeof(gathering))
		copy_gathered(reading);
	reading->gathered += size;
	reading->room -= size;
	return gathering + reading->gathered - size;
}

static __always_inline void peek(struct ring *ring)
{
	if (ring->tail != ring->readable)
		get(ring, ring->tail, &ring->next, sizeof(ring->next));
}

static void take_batch(struct reading *reading, struct ring *ring)
{
	u32 position = ring->tail + sizeof(struct batch), end = position + ring->next.size;

	for (u32 size; position != end; position += size) {
		size = min_t(u32, end - position, sizeof(gathering));
		get(ring, position, gather(reading, size), size);
	}
	ring->last_time = ring->next.time;
	smp_store_release(&ring->tail, end);
	peek(ring);
}

static struct ring *oldest(void)
{
	struct ring *best = NULL;

	for (struct ring *ring = rings; ring < rings + ring_count; ring++)
		if (ring->tail != ring->readable && (!best || ring->next.time < best->next.time))
			best = ring;
	return best;
}

/* What was dropped after a ring's last batch has no later one to tell of it. */
static noinline void tell_drops(struct reading *reading, struct ring *ring)
{
	struct sp_origin_record record;

	if (ring->dropped_seen == ring->dropped_told || reading->room < sizeof(record))
		return;
	record = origin_record(ring->last_time, ring->dropped_seen, ring - rings, SP_UNKNOWN);
	memcpy(gather(reading, sizeof(record)), &record, sizeof(record));
	ring->dropped_told = ring->dropped_seen;
}

/* A 32-bit machine could see half of an update. */
static u64 read_dropped(const struct ring *ring)
{
	u64 dropped;

	do
		dropped = *(const volatile u64 *)&ring->dropped;
	while (dropped >> 32 != *(const volatile u64 *)&ring->dropped >> 32);
	smp_rmb();
	return dropped;
}

/*
 * Takes only batches stamped before it looked at the rings. Whatever caused one of those was
 * delivered earlier still, so an effect is never read before its cause.
 */
static ssize_t collect(char __user *buffer, size_t size, bool is_last)
{
	u64 horizon = is_last ? U64_MAX : sp_platform_now_ns();
	struct reading reading = { buffer, size };
	struct ring *ring;

	smp_mb();
	for (ring = rings; ring < rings + ring_count; ring++) {
		if (sp_session.tells_origins && ring < rings + ring_count - 1)
			ring->dropped_seen = read_dropped(ring);
		ring->readable = smp_load_acquire(&ring->head);
		peek(ring);
		if (ring->tail == ring->readable)
			tell_drops(&reading, ring);
	}

	while ((ring = oldest())) {
		if (ring->next.time > horizon || ring->next.size > reading.room ||
		    reading.filled >= ENOUGH_TO_READ) {
			WRITE_ONCE(reader_is_wanted, true);
			if (reading.room == size && ring->next.size > size)
				return -EMSGSIZE;
			break;
		}
		take_batch(&reading, ring);
		if (ring->tail == ring->readable)
			tell_drops(&reading, ring);
	}
	copy_gathered(&reading);
	return reading.has_faulted ? -EFAULT : (ssize_t)reading.filled;
}

ssize_t sp_read_rings(char __user *buffer, size_t size)
{
	long interval = sp_script.prints_on_events ? (long)msecs_to_jiffies(READ_INTERVAL_MS) :
						     MAX_SCHEDULE_TIMEOUT;
	ssize_t filled;
	bool is_last;

	do {
		if (wait_event_interruptible_timeout(sp_waiters, READ_ONCE(reader_is_wanted) ||
						     READ_ONCE(rings_are_closed), interval) < 0)
			return -ERESTARTSYS;
		WRITE_ONCE(reader_is_wanted, false);
		is_last = smp_load_acquire(&rings_are_closed);
		filled = smp_load_acquire(&rings_are_ready) ? collect(buffer, size, is_last) : 0;
		cond_resched();
	} while (!filled && !is_last);

	wake_up_all(&sp_waiters);
	return filled;
}

void sp_close_rings(void)
{
	smp_store_release(&rings_are_closed, true);
	wake_up_all(&sp_waiters);
}

sp_cold u64 sp_dropped_records(void)
{
	u64 dropped = 0;

	for (u32 i = 0; i < ring_count; i++)
		dropped += rings[i].dropped;
	return dropped;
}
