/* A map's memory: a list of equal blocks, whose elements are taken in order. */
#include "core/maps/aggregate.h"
#include "core/values/arithmetic.h"
#include "core/values/buffer.h"
#include "core/maps/map_storage.h"
#include "core/platform.h"

#define CACHE_LINE 64
#define LARGEST_BLOCK (1 << 30)

static u64 round_up_to(u64 size, u32 unit)
{
	return (size + unit - 1) & -(u64)unit;
}

static u32 size_of(bool is_string, u32 string_size)
{
	return is_string ? round_up_to(sizeof(struct sp_buffer) + string_size, 8) : 8;
}

static void lay_out_element(struct sp_map *map, u32 cpu_slots)
{
	bool aggregates = map->value_type == SP_AGGREGATES;

	map->entry_size = sizeof(struct sp_entry);
	for (u32 column = 0; map->key_types[column]; column++) {
		map->key_offsets[column] = map->entry_size;
		map->entry_size += size_of(map->key_types[column] == 's', sp_key_room(map, column));
	}
	map->entry_size += map->rank_count * sizeof(struct sp_rank);
	map->value_size = aggregates ? sp_aggregate_size(map) :
				       size_of(map->value_type == SP_STRINGS, sp_script.max_string);
	map->cpu_slots = aggregates ? cpu_slots : 1;
}

static u32 values_offset(const struct sp_map *map)
{
	return round_up_to(sizeof(struct sp_block) + map->block_elements * map->entry_size, CACHE_LINE);
}

static void lay_out_block(struct sp_map *map)
{
	u32 element = map->entry_size + map->cpu_slots * map->value_size;
	u32 padding = (2 + map->cpu_slots) * CACHE_LINE;
	u64 size = map->grows ? sp_platform_block_size(element, padding) :
				padding + (u64)element * map->capacity;

	if (size > LARGEST_BLOCK)
		size = LARGEST_BLOCK;
	map->block_elements = sp_unsigned_quotient(size - padding, element);
	map->slot_size = round_up_to(map->block_elements * map->value_size, CACHE_LINE);
	map->block_size = values_offset(map) + map->cpu_slots * map->slot_size;
}

static void append_block(struct sp_map *map, struct sp_block *block)
{
	*(map->last_block ? &map->last_block->next : &map->first_block) = block;
	map->last_block = block;
}

void sp_map_extend(struct sp_map *map, struct sp_block *block)
{
	append_block(map, block);
	__atomic_store_n(&map->capacity, map->capacity + map->block_elements, __ATOMIC_RELEASE);
}

static bool allocate_whole(struct sp_map *map)
{
	for (u32 elements = 0; elements < map->capacity; elements += map->block_elements) {
		struct sp_block *block = sp_platform_allocate(map->block_size);

		if (!block)
			return false;
		append_block(map, block);
	}
	return true;
}

sp_cold bool sp_map_create(struct sp_map *map, u32 cpu_slots)
{
	u32 root_bits = 1;

	map->capacity = map->capacity ?: sp_limits.maxmapentries;
	map->grows = !map->capacity && !map->wraps;
	map->capacity = map->capacity ?: SP_INITIAL_CAPACITY;
	while (1U << root_bits < map->capacity)
		root_bits++;
	map->root_shift = 64 - root_bits;
	lay_out_element(map, cpu_slots);
	lay_out_block(map);

	map->roots = sp_platform_allocate((u64)sizeof(*map->roots) << root_bits);
	map->no_value = sp_platform_allocate(map->value_size);
	if (!map->roots || !map->no_value)
		return false;
	if (!map->grows)
		return allocate_whole(map);
	map->capacity = 0;
	return sp_platform_grow(NULL, map);
}

sp_cold void sp_map_destroy(struct sp_map *map)
{
	for (struct sp_block *block = map->first_block, *next; block; block = next) {
		next = block->next;
		sp_platform_free(block);
	}
	sp_platform_free(map->roots);
	sp_platform_free(map->no_value);
}

struct sp_entry *sp_new_entry(struct sp_context *c, struct sp_map *map)
{
	struct sp_block *block = map->block_in_use;
	struct sp_entry *entry;

	if (map->grows && map->highest_used < SP_MOST_ELEMENTS)
		sp_platform_grow(c, map);
	if (!sp_map_room(map))
		return NULL;
	if (!block || map->used_in_block == map->block_elements) {
		block = map->block_in_use = block ? block->next : map->first_block;
		map->used_in_block = 0;
	}
	entry = (void *)((char *)block->entries + map->used_in_block * map->entry_size);
	entry->value = (char *)block + values_offset(map) + map->used_in_block * map->value_size;
	map->used_in_block++;
	__atomic_store_n(&map->highest_used, map->highest_used + 1, __ATOMIC_RELAXED);
	return entry;
}
