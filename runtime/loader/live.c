/* Globals whose one true copy is in the kernel. Only what a native handler changed is written. */
#include <stdlib.h>
#include <string.h>

#include "core/aggregate.h"
#include "core/platform.h"
#include "loader/events.h"
#include "loader/object.h"
#include "loader/shared.h"
#include "loader/words.h"
#include "runner/report.h"

static void *zeros(size_t size)
{
	return memset(grow(NULL, size), 0, size);
}

static void pull_word(struct shared *global)
{
	*global->own->number = global->known_word = read_word(global->layout->word);
}

static void push_word(struct shared *global)
{
	s64 change = *global->own->number - global->known_word;

	if (change && global->layout->is_only_added_to)
		add_to_word(global->layout->word, change);
	else if (change)
		write_word(global->layout->word, *global->own->number);
}

static void pull_scalar(struct shared *global)
{
	struct sp_map *aggregate = global->own->map;
	void *value = global->own->string ?: (void *)global->own->number;

	read_entry(map_named(global->layout->maps[0]), 0, global->known_scalar);
	if (aggregate) {
		sp_map_delete(aggregate, NULL);
		if (!((struct sp_aggregate *)global->known_scalar->value)->count)
			return;
		value = sp_map_insert(&event_context, aggregate, NULL)->value;
	}
	unpack_value(global, global->known_scalar, value);
}

/* Whether `value` is not what `known` was unpacked to. It is packed into `packed` either way. */
static bool has_changed(const struct shared *global, const void *value,
			const struct sp_bpf_element *known, struct sp_bpf_element *packed)
{
	const struct sp_bpf_text *old = (const void *)known->value, *new = (void *)packed->value;
	const struct sp_map *map = global->own->map;
	size_t size = global->layout->element_size - sizeof(*known);

	packed->born_ns = known->born_ns;
	pack_value(global, value, packed);
	if (map ? map->value_type == SP_STRINGS : !!global->own->string)
		return strncmp(old->text, new->text, size - sizeof(*old));
	return memcmp(old, new, size);
}

static void push_scalar(struct shared *global, struct sp_bpf_element *packed)
{
	const struct sp_map *aggregate = global->own->map;
	const void *value = global->own->string ?: (void *)global->own->number;

	if (aggregate)
		value = sp_value_of(aggregate, sp_map_find(aggregate, NULL));
	if (has_changed(global, value, global->known_scalar, packed))
		write_entry(map_named(global->layout->maps[0]), 0, packed);
}

static void pull_array(struct shared *global)
{
	struct snapshot *known = &global->known_elements;
	struct sp_map *map = global->own->map;
	union sp_value keys[SP_MAX_KEYS];

	take_snapshot(known, global->hashes);
	sp_map_delete_slice(map, keys, 0);
	for (struct snapshot_item *item = known->items; item < known->items + known->count; item++) {
		bool is_full = !map->grows && !map->free && !sp_map_room(map);
		struct sp_entry *entry;

		/* A walk of a changing map can meet an element twice, or more than fit at once. */
		unpack_key(global, item->key, keys);
		if (is_full || sp_map_find(map, keys) || !(entry = sp_map_insert(&event_context, map, keys)))
			item->key = NULL;
		else
			unpack_value(global, (void *)item->value, entry->value);
	}
}

static void store(struct shared *global, const char *key, const struct sp_bpf_element *element)
{
	global->needs_listing = global->layout->roster;
	if (!store_in_hash(global->hashes, key, element))
		report_full_hash(global->hashes, global->hashes->capacity);
}

/* What handlers have added to a count since it was pulled. It must survive the native change. */
static s64 added_since(const struct shared *global, const struct snapshot_item *item)
{
	s64 now[2];

	if (!global->layout->is_only_added_to || global->own->map->value_type != SP_NUMBERS ||
	    global->layout->element_size != sizeof(now) ||
	    !look_up_in_hash(global->hashes, item->key, now))
		return 0;
	return now[1] - *((const struct sp_bpf_element *)item->value)->value;
}

/* Returns the element's entry, or NULL if it was deleted. */
static struct sp_entry *push_known(struct shared *global, const struct snapshot_item *item,
				   struct sp_bpf_element *packed)
{
	const struct sp_map *map = global->own->map;
	union sp_value keys[SP_MAX_KEYS];
	struct sp_entry *entry;
	s64 added;

	unpack_key(global, item->key, keys);
	entry = sp_map_find(map, keys);
	if (!has_changed(global, sp_value_of(map, entry), (void *)item->value, packed) && entry)
		return entry;
	added = added_since(global, item);
	*packed->value += added;
	if (entry || added)
		store(global, item->key, packed);
	else
		delete_from_hash(global->hashes, item->key);
	return entry;
}

static u64 next_birth(void)
{
	static u64 last;
	u64 now = sp_platform_now_ns();

	return last = now > last ? now : last + 1;
}

static int by_address(const void *left, const void *right)
{
	const char *a = *(void *const *)left, *b = *(void *const *)right;

	return (a > b) - (a < b);
}

static void push_array(struct shared *global, struct sp_bpf_element *packed)
{
	const struct snapshot *known = &global->known_elements;
	const struct sp_map *map = global->own->map;
	struct sp_entry **pushed = zeros((known->count + 1) * sizeof(*pushed));
	char *key = grow(NULL, global->layout->key_size);

	for (u32 i = 0; i < known->count; i++)
		if (known->items[i].key)
			pushed[i] = push_known(global, &known->items[i], packed);
	qsort(pushed, known->count, sizeof(*pushed), by_address);
	sp_for_each_entry(entry, map) {
		if (bsearch(&entry, pushed, known->count, sizeof(*pushed), by_address) ||
		    !pack_key(global, entry, key))
			continue;
		packed->born_ns = next_birth();
		pack_value(global, entry->value, packed);
		store(global, key, packed);
	}
	if (global->needs_listing)
		list_elements(global);
	global->needs_listing = false;
	free(pushed);
	free(key);
}

void pull_live(struct shared *global)
{
	if (global->layout->sharing == SP_SHARED_WORD)
		pull_word(global);
	else if (is_array(global))
		pull_array(global);
	else
		pull_scalar(global);
}

void push_live(struct shared *global)
{
	struct sp_bpf_element *packed;

	if (global->layout->sharing == SP_SHARED_WORD) {
		push_word(global);
		return;
	}
	global->known_scalar = global->known_scalar ?: zeros(global->layout->element_size);
	packed = grow(NULL, global->layout->element_size);
	if (is_array(global))
		push_array(global, packed);
	else
		push_scalar(global, packed);
	free(packed);
}
