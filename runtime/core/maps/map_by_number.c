/* The short way into a map whose only key is a number. */
#include "core/maps/map_keys.h"

/* Numbers with one hash are one number. */
static sp_always_inline struct sp_entry *search(const struct sp_map *map, s64 key)
{
	u64 hash = sp_hash_number(0, key);
	struct sp_entry *entry;

	sp_for_each_candidate(entry, map, hash)
		if (sp_likely(entry->hash == hash))
			break;
	return entry;
}

struct sp_entry *sp_map_find_by_number(const struct sp_map *map, s64 key)
{
	return search(map, key);
}

static sp_noinline struct sp_entry *insert_new(struct sp_context *c, struct sp_map *map, s64 key)
{
	return sp_map_insert(c, map, SP_VALUES(SP_NUMBER(key)));
}

struct sp_entry *sp_map_insert_by_number(struct sp_context *c, struct sp_map *map, s64 key)
{
	return search(map, key) ?: insert_new(c, map, key);
}
