/* Slices of a map, and deletion. */
#include "core/maps/map_keys.h"

struct sp_entry *sp_map_find_slice(const struct sp_map *map, const union sp_value *keys, u32 given)
{
	sp_for_each_entry(entry, map)
		if (sp_map_matches(map, entry, keys, given))
			return entry;
	return NULL;
}

void sp_map_delete(struct sp_map *map, const union sp_value *keys)
{
	struct sp_entry *entry = sp_map_find(map, keys);

	if (entry)
		sp_map_remove(map, entry);
}

static void delete_all(struct sp_map *map)
{
	sp_for_each_entry(entry, map)
		*sp_root_of(map, entry->hash) = NULL;
	map->newest->newer = map->free;
	map->free = map->oldest;
	map->oldest = map->newest = NULL;
}

void sp_map_delete_slice(struct sp_map *map, const union sp_value *keys, u32 given)
{
	if (!given && map->oldest)
		delete_all(map);
	for (struct sp_entry *entry = map->oldest, *next; entry; entry = next) {
		next = entry->newer;
		if (sp_map_matches(map, entry, keys, given))
			sp_map_remove(map, entry);
	}
}
