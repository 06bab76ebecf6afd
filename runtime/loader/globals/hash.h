/* The kernel's maps that together hold the elements of one array, or of one half of it. */
#ifndef LOADER_HASH_H
#define LOADER_HASH_H

#include "bpf/maps/growth_protocol.h"
#include "bpf/protocol.h"
#include "core/maps/map.h"

struct bpf_map;

struct hash {
	const struct sp_bpf_global *layout;
	const struct sp_map *own;	/* the runner's copy of the array */
	u32 half;
	struct bpf_map *first;
	/* These change as it grows, which another thread sees to. */
	int maps[SP_MOST_MAPS];
	u32 map_count;
	u32 capacity;
	bool grows;			/* false once there is no memory for more */
	struct hash *next_growing;
	struct hash *preserved;		/* where its elements go during a copy, so that grows first */
};

static inline u32 growth_word(const struct hash *hash, u32 which)
{
	return hash->layout->growth_words + hash->half * SP_GROWTH_WORDS + which;
}

/* hash.c. Before the object is loaded, and after that. */
void size_hash(struct hash *hash, bool is_used);
void open_hash(struct hash *hash);

/* How many of its maps may have elements. */
u32 maps_in_use(const struct hash *hash);
/* Returns false if the hash is full. */
bool store_in_hash(struct hash *hash, const void *key, const void *value);
/* Fails `event_context`. The hash may have grown since it was full at that capacity. */
void report_full_hash(const struct hash *hash, u32 capacity);

/* growth.c. For a hash that has just been opened. */
void add_first_extension(struct hash *hash, u32 size);
/* Waits until handlers can use all of those. */
void start_growing(void);
/* Makes room in `hash` for all that fits in `other`. */
void match_capacity(struct hash *hash, struct hash *other);
/* After the runner itself has added an element to the last map, or has found it full. */
void count_down(struct hash *hash);

#endif
