/* The runner's part of a key index: see struct sp_bpf_listing. */
#include <stdlib.h>
#include <string.h>

#include "loader/object.h"
#include "loader/globals/shared.h"
#include "runner/report.h"

void list_elements(struct shared *global, const struct hash *hash)
{
	const struct sp_bpf_global *layout = global->layout;
	struct snapshot *now = &global->known_elements;
	struct sp_bpf_listing *listing = grow(NULL, sizeof(*listing) + layout->key_size);
	int key_index = map_named(layout->key_index);

	take_snapshot(now, hash);
	for (u32 i = 0; i < now->count; i++) {
		const struct snapshot_item *item = &now->items[now->count - 1 - i];

		listing->born_ns = item->born_ns;
		memcpy(listing->key, item->key, layout->key_size);
		write_entry(key_index, SP_RUNNER_LISTINGS(hash->capacity, hash->half) + i, listing);
	}
	listing->born_ns = now->count;
	write_entry(key_index, SP_RUNNER_LISTED + hash->half, listing);
	free(listing);
}
