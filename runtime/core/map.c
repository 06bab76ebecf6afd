#include "core/aggregate.h"
#include "core/buffer.h"
#include "core/lock.h"
#include "core/map_keys.h"
#include "core/platform.h"

#define ALL_COLUMNS (~0U)
#define CACHE_LINE 64

static u64 round_up_to(u64 size, u32 unit)
{
	return (size + unit - 1) & -(u64)unit;
}

static u32 size_of(bool is_string, u32 string_size)
{
	return is_string ? round_up_to(sizeof(struct sp_buffer) + string_size, 8) : 8;
}

static u32 key_room(const struct sp_map *map, u32 column)
{
	return map->short_columns >> column & 1 ? SP_SHORT_KEY_SIZE : sp_script.max_string;
}

sp_cold bool sp_map_create(struct sp_map *map, u32 lanes)
{
	bool aggregates = map->value_type == SP_AGGREGATES;
	u64 slots, lane_size;
	u32 chain_bits = 1;

	if (!map->capacity)
		map->capacity = sp_limits.maxmapentries;
	slots = (u64)map->capacity + 1;
	while (1U << chain_bits < map->capacity)
		chain_bits++;

	map->entry_size = sizeof(struct sp_entry);
	for (u32 column = 0; map->key_types[column]; column++) {
		map->key_offsets[column] = map->entry_size;
		map->entry_size += size_of(map->key_types[column] == 's', key_room(map, column));
	}
	map->value_size = aggregates ? sp_aggregate_size(map) :
				       size_of(map->value_type == SP_STRINGS, sp_script.max_string);
	lane_size = round_up_to(slots * map->value_size, CACHE_LINE);

	map->lanes = aggregates ? lanes : 1;
	map->lane_size = lane_size;
	map->chain_shift = 64 - chain_bits;
	map->entries = sp_platform_allocate(slots * map->entry_size);
	if (map->entries)
		map->values = sp_platform_allocate(lane_size * map->lanes);
	if (map->values)
		map->chains = sp_platform_allocate((u64)sizeof(u32) << chain_bits);
	return map->chains;
}

sp_cold void sp_map_destroy(struct sp_map *map)
{
	sp_platform_free(map->chains);
	sp_platform_free(map->entries);
	sp_platform_free(map->values);
}

static u64 hash_of(const struct sp_map *map, const union sp_value *keys)
{
	u64 hash = 0;

	for (const char *type = map->key_types; *type; type++, keys++)
		hash = *type == 'n' ? sp_hash_number(hash, keys->number) :
				      sp_hash_string(hash, keys->string.text, keys->string.length);
	return hash;
}

bool sp_map_matches(const struct sp_map *map, u32 slot, const union sp_value *keys, u32 given)
{
	for (u32 column = 0; map->key_types[column]; column++) {
		void *key = sp_key_at(map, slot, column);

		if (!(given >> column & 1))
			continue;
		if (map->key_types[column] == 'n' ? *(s64 *)key != keys[column].number :
						    !sp_equal(sp_view(key), keys[column].string))
			return false;
	}
	return true;
}

static u32 find_hashed(const struct sp_map *map, const union sp_value *keys, u64 hash)
{
	u32 slot = sp_first_in_chain(map, hash);

	for (; slot; slot = sp_entry_at(map, slot)->chain)
		if (sp_entry_at(map, slot)->hash == hash &&
		    sp_map_matches(map, slot, keys, ALL_COLUMNS))
			break;
	return slot;
}

u32 sp_map_find(const struct sp_map *map, const union sp_value *keys)
{
	return find_hashed(map, keys, hash_of(map, keys));
}

void sp_map_remove(struct sp_map *map, u32 slot)
{
	struct sp_entry *entry = sp_entry_at(map, slot);
	u32 *link = sp_chain_of(map, entry->hash);

	while (*link != slot)
		link = &sp_entry_at(map, *link)->chain;
	*link = entry->chain;
	sp_entry_at(map, entry->older)->newer = entry->newer;
	sp_entry_at(map, entry->newer)->older = entry->older;
	entry->chain = map->free;
	map->free = slot;
}

static u32 take_slot(struct sp_map *map)
{
	u32 slot;

	if (!map->free && map->highest_used < map->capacity)
		return ++map->highest_used;
	if (!map->free && map->wraps)
		sp_map_remove(map, sp_map_next(map, 0));
	slot = map->free;
	if (slot)
		map->free = sp_entry_at(map, slot)->chain;
	return slot;
}

void sp_map_overflow(struct sp_context *c, const struct sp_map *map)
{
	struct sp_str name = sp_c_string(map->name);

	sp_fail(c, "Array overflow: '%s' is full at %d elements; raise that with "
		   "-G %s.size=N, or for all unsized arrays with -DMAXMAPENTRIES=N",
		SP_STRING(name), SP_NUMBER(map->capacity), SP_STRING(name));
	c->is_at_limit = true;
}

/* The translator chose the room; whatever it thought, the next entry is safe. */
static void set_key(struct sp_buffer *key, struct sp_str string, u32 room)
{
	if (string.length >= room)
		string.length = room - 1;
	sp_assign(key, string);
}

static u32 add(struct sp_context *c, struct sp_map *map, const union sp_value *keys, u64 hash)
{
	u32 *chain = sp_chain_of(map, hash);
	struct sp_entry *entry, *ring = sp_entry_at(map, 0);
	u32 slot = take_slot(map);

	if (!slot) {
		sp_map_overflow(c, map);
		return 0;
	}

	for (u32 column = 0; map->key_types[column]; column++) {
		if (map->key_types[column] == 'n')
			*(s64 *)sp_key_at(map, slot, column) = keys[column].number;
		else
			set_key(sp_key_at(map, slot, column), keys[column].string,
				key_room(map, column));
	}
	for (u32 lane = 0; lane < map->lanes; lane++) {
		if (map->value_type == SP_AGGREGATES)
			__builtin_memset(sp_value_at(map, slot, lane), 0, map->value_size);
		else
			*(s64 *)sp_value_at(map, slot, lane) = 0;
	}

	entry = sp_entry_at(map, slot);
	*entry = (struct sp_entry){ .chain = *chain, .hash = hash, .older = ring->older };
	sp_entry_at(map, ring->older)->newer = slot;
	ring->older = slot;
	/* Accumulators on other CPUs search without a lock: let them see only a whole element. */
	__atomic_store_n(chain, slot, __ATOMIC_RELEASE);
	return slot;
}

u32 sp_map_insert(struct sp_context *c, struct sp_map *map, const union sp_value *keys)
{
	u64 hash = hash_of(map, keys);
	u32 slot = find_hashed(map, keys, hash);
	u32 tries = 0;

	if (slot)
		return slot;
	if (map->lanes == 1)
		return add(c, map, keys, hash);

	while (!sp_platform_exchange_if(&map->inserting, 0, 1)) {
		if (!sp_keep_trying(&tries)) {
			/* The handler is partly done, so it cannot be run again. */
			c->will_retry = false;
			c->failure = SP_SKIPPED;
			return 0;
		}
	}
	slot = find_hashed(map, keys, hash) ?: add(c, map, keys, hash);
	__atomic_store_n(&map->inserting, 0, __ATOMIC_RELEASE);
	return slot;
}
