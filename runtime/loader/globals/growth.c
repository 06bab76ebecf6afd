/*
 * Adds extensions to hashes: see bpf/maps/growth_protocol.h. That has a thread of its own, because the
 * main one may be in a long timer, or blocked on its output.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loader/globals/hash.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/globals/snapshot.h"
#include "loader/words.h"
#include "runner/report.h"
#include "runner/user/platform.h"

#define SMALLEST_EXTENSION 1024
/* A lookup may search every map, so a hash quadruples until it is this large. Then it doubles. */
#define SMALL_HASH_BYTES (4 << 20)
#define MOST_BYTES_FOR_ONE_HIT (32 << 20)
#define MOST_UNANSWERED_WAITS 1024
#define STACK_SIZE (256 << 10)

struct installation {
	int extensions, map;
	u32 entry;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash *growing;
static sem_t installed;

static u64 least(u64 a, u64 b)
{
	return a < b ? a : b;
}

static u64 most(u64 a, u64 b)
{
	return a > b ? a : b;
}

static bool start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	return !pthread_create(&thread, &attributes, run, argument);
}

static void *install(void *data)
{
	struct installation *installation = data;

	write_entry(installation->extensions, installation->entry, &installation->map);
	free(installation);
	sem_post(&installed);
	return NULL;
}

/* Handlers can use the map at once, but the system call then waits for an RCU grace period. */
static void install_last_map(const struct hash *hash)
{
	struct installation *installation = grow(NULL, sizeof(*installation));
	u32 number = hash->map_count - 1;

	*installation = (struct installation){ map_named(hash->layout->extensions), hash->maps[number],
					       SP_EXTENSION_ENTRY(hash->half, number) };
	if (!start_thread(install, installation))
		install(installation);
}

/* For the last extension. */
static u32 last_word(const struct hash *hash, enum sp_growth_word which)
{
	return growth_word(hash, SP_OF_EXTENSION(which, hash->map_count - 1));
}

/* How many elements one hit may add before this process can run at all. */
static u32 largest_burst(const struct hash *hash)
{
	if (!hash->layout->is_filled_in_loop)
		return 0;
	return least(sp_limits.maxaction, MOST_BYTES_FOR_ONE_HIT / entry_size(hash->first));
}

/*
 * The next extension is asked for halfway through the last, and waited for near its end. A loop adds
 * many elements for each wait, so it needs more notice.
 */
static void set_countdown(const struct hash *hash, u32 size)
{
	bool is_urgent = hash->layout->is_filled_in_loop || size <= SMALLEST_EXTENSION;
	u32 room_to_ask = is_urgent ? size : size / 2;
	u32 room_to_wait = is_urgent ? size / 4 * 3 : size / 4;

	write_word(last_word(hash, SP_GROWTH_WAIT_BELOW), (s64)room_to_wait - room_to_ask);
	write_word(last_word(hash, SP_GROWTH_COUNTDOWN), size - room_to_ask + 1);
	write_word(growth_word(hash, SP_GROWTH_WAITS_LEFT), MOST_UNANSWERED_WAITS);
}

/* To report an element, the runner needs a snapshot of it, and a copy of its own. */
static u64 whole_entry_size(const struct hash *hash)
{
	return entry_size(hash->first) + hash->layout->key_size + lookup_size(hash->first) +
	       sizeof(struct snapshot_item) + hash->own->entry_size + hash->own->value_size;
}

static bool extend(struct hash *hash, u32 size)
{
	const struct bpf_map *first = hash->first;
	u32 number = hash->map_count;
	int map = bpf_map_create(bpf_map__type(first), NULL, bpf_map__key_size(first),
				 bpf_map__value_size(first), size, NULL);

	if (map < 0)
		return false;
	memory_taken += size * whole_entry_size(hash);
	hash->maps[number] = map;
	hash->capacity += size;
	__atomic_store_n(&hash->map_count, number + 1, __ATOMIC_RELEASE);
	write_word(hash->layout->word, most(hash->capacity, read_word(hash->layout->word)));
	set_countdown(hash, size);
	install_last_map(hash);
	return true;
}

/* A script may hold as much as the machine has left. One step takes at most half of the rest. */
static u64 affordable_size(const struct hash *hash)
{
	u64 limit = least(memory_allowance(), memory_figure("MemAvailable:") << 10 ?: ~0ULL);

	return (most(limit, memory_taken) - memory_taken) / 2 / whole_entry_size(hash);
}

void add_first_extension(struct hash *hash, u32 size)
{
	if (!growing)
		sem_init(&installed, 0, 0);
	if (largest_burst(hash) > size)
		size = most(size, least(largest_burst(hash), affordable_size(hash)));
	if (!extend(hash, size))
		die("cannot make a BPF map for '%s': %m; %s", hash->own->name, advice_for(errno));
	hash->next_growing = growing;
	growing = hash;
}

/* Where memory is short, steps are smaller, so that room which stays empty starves no other array. */
static u64 next_size(const struct hash *hash)
{
	bool is_small = hash->capacity * entry_size(hash->first) < SMALL_HASH_BYTES;
	u64 wanted = hash->capacity * (is_small && !hash->layout->is_filled_in_loop ? 3ULL : 1);
	u64 modest = most(hash->capacity / 4, SMALLEST_EXTENSION);
	u64 affordable = hash->map_count < SP_MOST_MAPS ? affordable_size(hash) : 0;

	return least(least(wanted, affordable), most(modest, affordable / 4));
}

/* A handler that preserves an element cannot wait for room, so this waits until handlers see it. */
static bool make_as_large(struct hash *hash, u32 capacity)
{
	u32 entry = SP_EXTENSION_ENTRY(hash->half, hash->map_count), id;

	if (hash->capacity >= capacity)
		return true;
	if (hash->map_count == SP_MOST_MAPS || !extend(hash, capacity - hash->capacity))
		return false;
	while (bpf_map_lookup_elem(map_named(hash->layout->extensions), &entry, &id) && errno == ENOENT)
		usleep(50);
	return true;
}

static void grow_if_due(struct hash *hash)
{
	u64 size;

	if (!hash->grows || read_word(last_word(hash, SP_GROWTH_COUNTDOWN)) > 0)
		return;
	write_word(growth_word(hash, SP_GROWTH_WAITS_LEFT), hash->capacity);
	for (size = next_size(hash); size >= SMALLEST_EXTENSION; size /= 2)
		if ((!hash->preserved || make_as_large(hash->preserved, hash->capacity + size)) &&
		    extend(hash, size))
			return;
	hash->grows = false;
	write_word(last_word(hash, SP_GROWTH_COUNTDOWN), __LONG_LONG_MAX__);
}

void count_down(struct hash *hash)
{
	pthread_mutex_lock(&lock);
	add_to_word(last_word(hash, SP_GROWTH_COUNTDOWN), -1);
	grow_if_due(hash);
	pthread_mutex_unlock(&lock);
}

void match_capacity(struct hash *hash, struct hash *other)
{
	pthread_mutex_lock(&lock);
	other->preserved = hash;
	if (!make_as_large(hash, other->capacity))
		report_full_hash(hash, hash->capacity);
	pthread_mutex_unlock(&lock);
}

static void *serve_requests(sp_unused void *nothing)
{
	struct pollfd ring = { map_named("sp_growth_requests"), POLLIN, 0 };
	u64 *consumer = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
	const u32 *producer = mmap(NULL, page_size(), PROT_READ, MAP_SHARED, ring.fd, page_size());

	if (consumer == MAP_FAILED || producer == MAP_FAILED)
		die("cannot map a BPF ring buffer: %m; %s", advice_for(errno));
	/* Handlers may be waiting. On Linux this is only the thread's priority. */
	setpriority(PRIO_PROCESS, syscall(SYS_gettid), PRIO_MIN);
	for (;;) {
		poll(&ring, 1, -1);
		/* Only the low half of that position is the same for a 32-bit and a 64-bit kernel. */
		__atomic_fetch_add(consumer, (u32)(__atomic_load_n(producer, __ATOMIC_ACQUIRE) - *consumer),
				   __ATOMIC_SEQ_CST);
		pthread_mutex_lock(&lock);
		for (struct hash *hash = growing; hash; hash = hash->next_growing)
			grow_if_due(hash);
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

void start_growing(void)
{
	if (growing && !start_thread(serve_requests, NULL))
		die("cannot start the thread that grows arrays; set their size with -DMAXMAPENTRIES=N");
	for (const struct hash *hash = growing; hash; hash = hash->next_growing)
		while (sem_wait(&installed) && errno == EINTR)
			continue;
}
