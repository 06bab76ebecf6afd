#include "core/values/buffer.h"
#include "core/maps/map_keys.h"
#include "core/maps/map_storage.h"

#define ALL_COLUMNS (~0U)

static u64 hash_of(const struct sp_map *map, const union sp_value *keys)
{
	u64 hash = 0;

	for (const char *type = map->key_types; *type; type++, keys++)
		hash = *type == 'n' ? sp_hash_number(hash, keys->number) :
				      sp_hash_string(hash, keys->string.text, keys->string.length);
	return hash;
}

bool sp_map_matches(const struct sp_map *map, const struct sp_entry *entry,
		    const union sp_value *keys, u32 given)
{
	for (u32 column = 0; map->key_types[column]; column++) {
		void *key = sp_key_at(map, entry, column);

		if (!(given >> column & 1))
			continue;
		if (map->key_types[column] == 'n' ? *(s64 *)key != keys[column].number :
						    !sp_equal(sp_view(key), keys[column].string))
			return false;
	}
	return true;
}

static struct sp_entry *find_hashed(const struct sp_map *map, const union sp_value *keys, u64 hash)
{
	struct sp_entry *entry;

	sp_for_each_candidate(entry, map, hash)
		if (entry->hash == hash && sp_map_matches(map, entry, keys, ALL_COLUMNS))
			break;
	return entry;
}

struct sp_entry *sp_map_find(const struct sp_map *map, const union sp_value *keys)
{
	return find_hashed(map, keys, hash_of(map, keys));
}

/* The link to `entry` on the path of `hash`; for NULL, the end of that path. */
static struct sp_entry **link_to(const struct sp_map *map, u64 hash, const struct sp_entry *entry)
{
	struct sp_entry **link = sp_root_of(map, hash);

	for (u32 bit = map->root_shift; *link != entry;)
		link = sp_branch_of(*link, hash, --bit);
	return link;
}

/* Any leaf below it can take its place, as their hashes agree in the bits that lead there. */
static void take_out_of_tree(const struct sp_map *map, struct sp_entry *entry)
{
	struct sp_entry **link = link_to(map, entry->hash, entry), **last = link, *leaf = entry;

	while (leaf->branches[0] || leaf->branches[1]) {
		last = &leaf->branches[!leaf->branches[0]];
		leaf = *last;
	}
	*last = NULL;
	if (leaf == entry)
		return;
	leaf->branches[0] = entry->branches[0];
	leaf->branches[1] = entry->branches[1];
	*link = leaf;
}

void sp_map_remove(struct sp_map *map, struct sp_entry *entry)
{
	take_out_of_tree(map, entry);
	*(entry->older ? &entry->older->newer : &map->oldest) = entry->newer;
	*(entry->newer ? &entry->newer->older : &map->newest) = entry->older;
	entry->newer = map->free;
	map->free = entry;
}

static struct sp_entry *take_entry(struct sp_context *c, struct sp_map *map)
{
	struct sp_entry *entry;

	if (!map->free && map->wraps && !sp_map_room(map))
		sp_map_remove(map, map->oldest);
	entry = map->free;
	if (!entry)
		return sp_new_entry(c, map);
	map->free = entry->newer;
	return entry;
}

void sp_map_overflow(struct sp_context *c, const struct sp_map *map)
{
	struct sp_str name = sp_c_string(map->name);

	if (map->grows)
		sp_fail(c, "Array overflow: '%s' is full at %d elements, and no more memory can be had; "
			   "delete the elements that are done with, or reserve room with -G %s.size=N",
			SP_STRING(name), SP_NUMBER(map->highest_used), SP_STRING(name));
	else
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

static struct sp_entry *add(struct sp_context *c, struct sp_map *map, const union sp_value *keys,
			    u64 hash)
{
	struct sp_entry *entry = take_entry(c, map);

	if (!entry) {
		sp_map_overflow(c, map);
		return NULL;
	}

	for (u32 column = 0; map->key_types[column]; column++) {
		if (map->key_types[column] == 'n')
			*(s64 *)sp_key_at(map, entry, column) = keys[column].number;
		else
			set_key(sp_key_at(map, entry, column), keys[column].string,
				sp_key_room(map, column));
	}
	for (u32 cpu_slot = 0; cpu_slot < map->cpu_slots; cpu_slot++) {
		if (map->value_type == SP_AGGREGATES)
			__builtin_memset(sp_value_at(map, entry, cpu_slot), 0, map->value_size);
		else
			*(s64 *)entry->value = 0;
	}

	*entry = (struct sp_entry){ .hash = hash, .value = entry->value, .older = map->newest };
	*(map->newest ? &map->newest->newer : &map->oldest) = entry;
	map->newest = entry;
	/* Accumulators on other CPUs search without a lock: let them see only a whole element. */
	__atomic_store_n(link_to(map, hash, NULL), entry, __ATOMIC_RELEASE);
	return entry;
}

struct sp_entry *sp_map_insert(struct sp_context *c, struct sp_map *map, const union sp_value *keys)
{
	u64 hash = hash_of(map, keys);
	struct sp_entry *entry = find_hashed(map, keys, hash);

	if (entry)
		return entry;
	if (map->cpu_slots == 1)
		return add(c, map, keys, hash);

	if (!sp_take_lock(&map->inserting, SP_WRITE, c->cpu_slot)) {
		/* The handler is partly done, so it cannot be run again. */
		c->will_retry = false;
		c->failure = SP_SKIPPED;
		return NULL;
	}
	entry = find_hashed(map, keys, hash) ?: add(c, map, keys, hash);
	sp_release_lock(&map->inserting, SP_WRITE, c->cpu_slot);
	return entry;
}
