/* A copy of the elements of a hash. */
#ifndef LOADER_SNAPSHOT_H
#define LOADER_SNAPSHOT_H

#include "loader/globals/hash.h"

struct snapshot {
	u32 count, room;
	size_t key_size, value_size;
	char *keys, *values;
	struct snapshot_item {
		u64 born_ns;
		int map;	/* the descriptor of the one that had it */
		const char *key;
		char *value;	/* a struct sp_bpf_element, or one for each CPU */
	} *items;		/* oldest first */
};

/* A snapshot starts as zeros, and can be taken again and again. */
void take_snapshot(struct snapshot *snapshot, const struct hash *hash);
void free_snapshot(struct snapshot *snapshot);

#endif
