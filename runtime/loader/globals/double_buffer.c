/* Globals that event handlers only add to. The runner has the total, and they have what is new. */
#include <stdlib.h>
#include <string.h>

#include "core/maps/aggregate.h"
#include "loader/events.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/globals/shared.h"
#include "runner/report.h"

static void merge_aggregate(const struct sp_map *map, struct sp_aggregate *total,
			    const struct sp_aggregate *share)
{
	const s64 *buckets = (const void *)((const char *)share + sp_buckets_offset(map));
	s64 *totals = (void *)((char *)total + sp_buckets_offset(map));

	sp_merge_samples(total, share);
	if (map->keeps_squares)
		sp_merge_moments((void *)(total + 1), (const void *)(share + 1));
	for (u32 i = 0; i < map->histogram.buckets; i++)
		totals[i] += buckets[i];
}

static const s64 *share_of(const struct shared *global, const char *shares, u32 cpu)
{
	return ((const struct sp_bpf_element *)(shares + cpu * global->layout->element_size))->value;
}

static void merge_share(const struct sp_map *map, void *total, const s64 *share)
{
	if (map && map->value_type == SP_AGGREGATES)
		merge_aggregate(map, total, (const void *)share);
	else
		*(s64 *)total += *share;
}

static void merge(const struct shared *global, void *total, const char *shares)
{
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
		merge_share(global->own->map, total, share_of(global, shares, cpu));
}

static void merge_element(const struct shared *global, const union sp_value *keys,
			  const char *shares)
{
	struct sp_entry *entry = sp_map_insert(&event_context, global->own->map, keys);

	if (entry)
		merge(global, entry->value, shares);
}

/* An aggregate starts with its count. */
static bool has_samples(const struct shared *global, const char *shares)
{
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
		if (*share_of(global, shares, cpu))
			return true;
	return false;
}

static void empty_scalar(struct shared *global, u32 half)
{
	struct bpf_map *halves = find_map(global->layout->maps[0]);
	char *shares = grow(NULL, lookup_size(halves));

	read_entry(bpf_map__fd(halves), half, shares);
	if (global->own->number)
		merge(global, global->own->number, shares);
	else if (has_samples(global, shares))
		merge_element(global, NULL, shares);
	write_entry(bpf_map__fd(halves), half, memset(shares, 0, lookup_size(halves)));
	free(shares);
}

static void empty_array(struct shared *global, u32 half, bool will_be_reused)
{
	struct snapshot *news = &global->known_elements;

	take_snapshot(news, &global->hashes[half]);
	for (struct snapshot_item *item = news->items; item < news->items + news->count; item++) {
		union sp_value keys[SP_MAX_KEYS];

		unpack_key(global, item->key, keys);
		merge_element(global, keys, item->value);
		if (!will_be_reused)
			continue;
		/* An old kernel leaves the other CPUs' values in an element that it uses again. */
		if (!sp_loader.zeroes_elements)
			bpf_map_update_elem(item->map, item->key,
					    memset(item->value, 0, news->value_size), BPF_EXIST);
		bpf_map_delete_elem(item->map, item->key);
	}
}

/* The hash had each of these keys too, so the runner's copy has it, unless that has overflowed. */
static void empty_key_cache(const struct shared *global, u32 entry)
{
	static u64 cache[SP_KEY_CACHE_SIZE / sizeof(u64)];
	const struct sp_map *map = global->own->map;
	int key_caches = map_named("sp_key_caches");

	read_entry(key_caches, entry, cache);
	for (u32 at = 0; at < SP_KEY_CACHE_SIZE; at += global->layout->place_size) {
		const u64 *place = cache + at / sizeof(u64);
		union sp_value keys[SP_MAX_KEYS];
		struct sp_entry *total;

		if (*place != SP_VISITS_TO_SETTLE)
			continue;
		unpack_key(global, (const char *)place + global->layout->element_size, keys);
		if ((total = sp_map_find(map, keys)))
			merge_share(map, total->value, (const s64 *)place + 1);
	}
	write_entry(key_caches, entry, memset(cache, 0, sizeof(cache)));
}

void empty_half(struct shared *global, u32 half, bool will_be_reused)
{
	const struct sp_bpf_global *layout = global->layout;

	if (!is_array(global)) {
		empty_scalar(global, half);
		return;
	}
	empty_array(global, half, will_be_reused);
	if (layout->place_size && global->known_elements.count)
		for (u32 cpu = 0; cpu < possible_cpus(); cpu++)
			empty_key_cache(global, SP_KEY_CACHE_ENTRY(cpu, half, layout->cache,
								   sp_bpf_key_cache_count));
}
