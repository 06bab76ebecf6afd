/* The runner's part of a roster: see struct sp_bpf_listing. */
#include <stdlib.h>
#include <string.h>

#include "loader/object.h"
#include "loader/shared.h"
#include "runner/report.h"

void list_elements(struct shared *global)
{
	const struct sp_bpf_global *layout = global->layout;
	struct snapshot *now = &global->known_elements;
	struct sp_bpf_listing *listing = grow(NULL, sizeof(*listing) + layout->key_size);
	int roster = map_named(layout->roster);
	u32 count;

	take_snapshot(now, global->hashes);
	for (count = 0; count < now->count && count < global->hashes->capacity; count++) {
		listing->born_ns = now->items[count].born_ns;
		memcpy(listing->key, now->items[count].key, layout->key_size);
		write_entry(roster, SP_FIRST_LISTING + count, listing);
	}
	listing->born_ns = count;
	write_entry(roster, SP_RUNNER_LISTED, listing);
	free(listing);
}
