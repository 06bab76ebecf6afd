#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "loader/loader.h"
#include "loader/object.h"
#include "loader/globals/snapshot.h"
#include "runner/report.h"

#define BATCH 256

static char *key_at(const struct snapshot *snapshot, u32 index)
{
	return snapshot->keys + index * snapshot->key_size;
}

static char *value_at(const struct snapshot *snapshot, u32 index)
{
	return snapshot->values + index * snapshot->value_size;
}

static void make_room(struct snapshot *snapshot, u32 more)
{
	if (snapshot->count + more <= snapshot->room)
		return;
	snapshot->room = 2 * snapshot->count + more;
	snapshot->keys = grow(snapshot->keys, snapshot->room * snapshot->key_size);
	snapshot->values = grow(snapshot->values, snapshot->room * snapshot->value_size);
	snapshot->items = grow(snapshot->items, snapshot->room * sizeof(*snapshot->items));
}

/* From Linux 5.6. */
static bool copy_in_batches(struct snapshot *snapshot, int hash)
{
	u32 position;

	for (u32 *start = NULL;; start = &position) {
		u32 count = BATCH;
		int error;

		make_room(snapshot, count);
		error = bpf_map_lookup_batch(hash, start, &position, key_at(snapshot, snapshot->count),
					     value_at(snapshot, snapshot->count), &count, NULL);
		if (error && errno != ENOENT)
			return false;
		snapshot->count += count;
		if (error)
			return true;
	}
}

/* The walk starts over when a handler deletes its key, so it may meet an element many times. */
static void copy_singly(struct snapshot *snapshot, int hash, u32 capacity)
{
	char *previous = grow(NULL, snapshot->key_size);

	for (u64 steps = 0; steps < 8ULL * capacity + BATCH; steps++) {
		char *key;

		make_room(snapshot, 1);
		key = key_at(snapshot, snapshot->count);
		if (bpf_map_get_next_key(hash, steps ? previous : NULL, key))
			break;
		memcpy(previous, key, snapshot->key_size);
		snapshot->count += !bpf_map_lookup_elem(hash, key, value_at(snapshot, snapshot->count));
	}
	free(previous);
}

static u64 birth_of(const char *value, size_t value_size, size_t element_size)
{
	u64 earliest = 0;

	for (size_t at = 0; at < value_size; at += element_size) {
		u64 born = ((const struct sp_bpf_element *)(value + at))->born_ns;

		if (born && (!earliest || born < earliest))
			earliest = born;
	}
	return earliest;
}

static int by_age(const void *left, const void *right)
{
	const struct snapshot_item *a = left, *b = right;

	if (a->born_ns != b->born_ns)
		return a->born_ns < b->born_ns ? -1 : 1;
	return (a->key > b->key) - (a->key < b->key);
}

static void copy_map(struct snapshot *snapshot, int map, u32 capacity)
{
	u32 first = snapshot->count;

	if (!sp_loader.has_batches || !copy_in_batches(snapshot, map)) {
		snapshot->count = first;
		copy_singly(snapshot, map, capacity);
	}
	for (u32 i = first; i < snapshot->count; i++)
		snapshot->items[i].map = map;
}

void take_snapshot(struct snapshot *snapshot, const struct hash *hash)
{
	snapshot->count = 0;
	snapshot->key_size = hash->layout->key_size;
	snapshot->value_size = lookup_size(hash->first);
	for (u32 i = 0; i < maps_in_use(hash); i++)
		copy_map(snapshot, hash->maps[i], hash->capacity);
	for (u32 i = 0; i < snapshot->count; i++) {
		struct snapshot_item *item = &snapshot->items[i];

		item->key = key_at(snapshot, i);
		item->value = value_at(snapshot, i);
		item->born_ns = birth_of(item->value, snapshot->value_size, hash->layout->element_size);
	}
	qsort(snapshot->items, snapshot->count, sizeof(*snapshot->items), by_age);
}

void free_snapshot(struct snapshot *snapshot)
{
	free(snapshot->keys);
	free(snapshot->values);
	free(snapshot->items);
}
