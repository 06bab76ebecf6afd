/*
 * Arrays and aggregates: hash tables whose elements never move.
 *
 * The high bits of a hash choose a root, and each further bit a branch of the tree under it. So a
 * map that grows needs no larger table, and no handler ever rehashes one.
 *
 * Keys are stored once. The values of an aggregate are stored once per CPU, so accumulating into an
 * existing element shares no written cache line. A scalar aggregate is a map with no keys.
 */
#ifndef SP_MAP_H
#define SP_MAP_H

#include "core/context.h"
#include "core/maps/histogram.h"
#include "core/maps/spinlock.h"

#define SP_MAX_KEYS 9
#define SP_SHORT_KEY_SIZE 16
/* Of an array without a size. One that wraps stays at that. */
#define SP_INITIAL_CAPACITY 2048
#define SP_MOST_ELEMENTS (1 << 28)

enum sp_map_values { SP_NUMBERS, SP_STRINGS, SP_AGGREGATES };

/* Followed by its keys, and then by a struct sp_rank for each sorted foreach over the map. */
struct sp_entry {
	u64 hash;
	void *value;
	struct sp_entry *branches[2];
	struct sp_entry *older;
	struct sp_entry *newer;		/* or the next free one */
} __attribute__((__aligned__(8)));

struct sp_rank {
	s64 number;			/* what is compared, unless that is a string */
	struct sp_entry *next;
} __attribute__((__aligned__(8)));

/* One allocation: the entries of some elements, and then their values, CPU by CPU. */
struct sp_block {
	struct sp_block *next;
	u64 entries[];
};

struct sp_map {
	/* From the script. */
	const char *name;
	const char *key_types;
	u32 short_columns;		/* a bit for each whose strings fit SP_SHORT_KEY_SIZE */
	enum sp_map_values value_type;
	u32 capacity;			/* 0 for MAXMAPENTRIES */
	bool wraps;
	bool keeps_squares;
	s64 (*variance)(const struct sp_map *map, const struct sp_entry *entry, s64 count);
	struct sp_histogram histogram;	/* without buckets if there is none */

	bool grows;			/* no size was stated */
	u32 key_offsets[SP_MAX_KEYS];
	u32 rank_count;
	u32 entry_size;
	u32 value_size;
	u32 cpu_slots;
	unsigned long slot_size;
	u32 root_shift;			/* leaves those bits of a hash that choose its root */
	struct sp_entry **roots;
	void *no_value;			/* zero, empty or without samples */

	u32 block_elements;
	u32 block_size;
	struct sp_block *first_block;
	struct sp_block *last_block;

	struct sp_lock inserting;	/* orders insertions by accumulators */
	struct sp_entry *oldest;
	struct sp_entry *newest;
	struct sp_entry *free;
	u32 highest_used;		/* the most elements that it has had */
	struct sp_block *block_in_use;
	u32 used_in_block;
};

static inline void *sp_key_at(const struct sp_map *map, const struct sp_entry *entry, u32 column)
{
	return (char *)entry + map->key_offsets[column];
}

static inline void *sp_value_at(const struct sp_map *map, const struct sp_entry *entry, u32 cpu_slot)
{
	return (char *)entry->value + cpu_slot * map->slot_size;
}

/* Of an element that may not exist. */
static inline void *sp_value_of(const struct sp_map *map, const struct sp_entry *entry)
{
	return entry ? entry->value : map->no_value;
}

/* In order of insertion. */
#define sp_for_each_entry(entry, map) \
	for (struct sp_entry *entry = (map)->oldest; entry; entry = entry->newer)

/* How many elements it has room for that it has never had. */
static inline u32 sp_map_room(const struct sp_map *map)
{
	return __atomic_load_n(&map->capacity, __ATOMIC_ACQUIRE) -
	       __atomic_load_n(&map->highest_used, __ATOMIC_RELAXED);
}

bool sp_map_create(struct sp_map *map, u32 cpu_slots);
void sp_map_destroy(struct sp_map *map);

/* Adds map->block_size zeroed bytes. Callers must take turns, but handlers may be using the map. */
void sp_map_extend(struct sp_map *map, struct sp_block *block);

struct sp_entry *sp_map_find(const struct sp_map *map, const union sp_value *keys);

/* Finds the element, or adds it with a zero value. Returns NULL if it fails. */
struct sp_entry *sp_map_insert(struct sp_context *c, struct sp_map *map,
			       const union sp_value *keys);
void sp_map_overflow(struct sp_context *c, const struct sp_map *map) __attribute__((__cold__));

/* The same, and faster, for a map with one column. */
struct sp_entry *sp_map_find_by_number(const struct sp_map *map, s64 key);
struct sp_entry *sp_map_find_by_string(const struct sp_map *map, const char *text,
				       unsigned long length);
struct sp_entry *sp_map_insert_by_number(struct sp_context *c, struct sp_map *map, s64 key);
struct sp_entry *sp_map_insert_by_string(struct sp_context *c, struct sp_map *map,
					 const char *text, unsigned long length);

/* In a slice, only the columns whose bits are set in `given` must match. */
bool sp_map_matches(const struct sp_map *map, const struct sp_entry *entry,
		    const union sp_value *keys, u32 given);
struct sp_entry *sp_map_find_slice(const struct sp_map *map, const union sp_value *keys, u32 given);

void sp_map_remove(struct sp_map *map, struct sp_entry *entry);
void sp_map_delete(struct sp_map *map, const union sp_value *keys);
void sp_map_delete_slice(struct sp_map *map, const union sp_value *keys, u32 given);

#endif
