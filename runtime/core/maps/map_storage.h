/* What the rest of a map needs of its memory. */
#ifndef SP_MAP_STORAGE_H
#define SP_MAP_STORAGE_H

#include "core/maps/map.h"

static inline u32 sp_key_room(const struct sp_map *map, u32 column)
{
	return map->short_columns >> column & 1 ? SP_SHORT_KEY_SIZE : sp_script.max_string;
}

/* One that the map has never used, or NULL if it is full. */
struct sp_entry *sp_new_entry(struct sp_context *c, struct sp_map *map);

#endif
