/* Moves whole values between the runner's copy of a global and one of its halves in the kernel. */
#include <stdlib.h>
#include <string.h>

#include "core/maps/aggregate.h"
#include "core/platform.h"
#include "loader/events.h"
#include "loader/object.h"
#include "loader/globals/shared.h"
#include "loader/words.h"
#include "runner/report.h"

#define for_each_item(item, snapshot) \
	for (struct snapshot_item *item = (snapshot)->items; item < (snapshot)->items + (snapshot)->count; item++)

static struct sp_bpf_element *new_element(const struct shared *global)
{
	return memset(grow(NULL, global->layout->element_size), 0, global->layout->element_size);
}

static struct sp_bpf_element *read_scalar(const struct shared *global, u32 half)
{
	struct sp_bpf_element *element = new_element(global);

	read_entry(map_named(global->layout->maps[0]), half, element);
	return element;
}

/* These two free the element. */

static void write_scalar(const struct shared *global, u32 half, struct sp_bpf_element *element)
{
	write_entry(map_named(global->layout->maps[0]), half, element);
	free(element);
}

static void take_scalar(const struct shared *global, struct sp_bpf_element *element)
{
	struct sp_map *aggregate = global->own->map;

	if (aggregate)
		sp_map_delete(aggregate, NULL);
	if (!aggregate)
		unpack_value(global, element, global->own->string ?: (void *)global->own->number);
	else if (((struct sp_aggregate *)element->value)->count)
		unpack_value(global, element, sp_map_insert(&event_context, aggregate, NULL)->value);
	free(element);
}

static void take_item(const struct shared *global, const struct snapshot_item *item)
{
	union sp_value keys[SP_MAX_KEYS];
	struct sp_entry *entry;

	unpack_key(global, item->key, keys);
	if ((entry = sp_map_insert(&event_context, global->own->map, keys)))
		unpack_value(global, (const void *)item->value, entry->value);
}

static void forget_elements(const struct shared *global)
{
	union sp_value keys[SP_MAX_KEYS];

	sp_map_delete_slice(global->own->map, keys, 0);
}

static bool has_own_value(const struct shared *global, const struct sp_bpf_element *element)
{
	return !global->layout->is_only_stored || element->born_ns;
}

void pull_live(struct shared *global, u32 half)
{
	struct sp_bpf_element *element;

	if (global->layout->sharing == SP_SHARED_WORD) {
		*global->own->number = read_word(global->layout->word);
	} else if (is_array(global)) {
		take_snapshot(&global->known_elements, &global->hashes[half]);
		if (!global->layout->is_only_stored)
			forget_elements(global);
		for_each_item(item, &global->known_elements)
			take_item(global, item);
	} else if (has_own_value(global, element = read_scalar(global, half))) {
		take_scalar(global, element);
	} else {
		free(element);
	}
}

static u64 next_birth(void)
{
	static u64 last;
	u64 now = sp_platform_now_ns();

	return last = now > last ? now : last + 1;
}

static void push_array(struct shared *global, struct hash *hash)
{
	struct sp_bpf_element *element = new_element(global);
	char *key = grow(NULL, global->layout->key_size);

	sp_for_each_entry(entry, global->own->map) {
		if (!pack_key(global, entry, key))
			continue;
		element->born_ns = next_birth();
		pack_value(global, entry->value, element);
		if (!store_in_hash(hash, key, element))
			report_full_hash(hash, hash->capacity);
	}
	if (global->layout->key_index)
		list_elements(global, hash);
	free(element);
	free(key);
}

static void push_scalar(const struct shared *global, u32 half, const void *value)
{
	struct sp_bpf_element *element = new_element(global);

	pack_value(global, value, element);
	write_scalar(global, half, element);
}

void push_live(struct shared *global, u32 half)
{
	const struct sp_global *own = global->own;

	if (global->layout->sharing == SP_SHARED_WORD)
		write_word(global->layout->word, *own->number);
	else if (is_array(global))
		push_array(global, &global->hashes[half]);
	else if (own->map)
		push_scalar(global, half, sp_value_of(own->map, sp_map_find(own->map, NULL)));
	else
		push_scalar(global, half, own->string ?: (void *)own->number);
}

void preset_live(const struct shared *global, u32 half, s64 number)
{
	if (number)
		push_scalar(global, half, &number);
}

void clear_live(struct shared *global, u32 half)
{
	if (!is_array(global)) {
		write_scalar(global, half, new_element(global));
		return;
	}
	take_snapshot(&global->known_elements, &global->hashes[half]);
	for_each_item(item, &global->known_elements)
		bpf_map_delete_elem(item->map, item->key);
}

void start_copy(struct shared *global, u32 half)
{
	if (is_array(global))
		take_snapshot(&global->known_elements, &global->hashes[half]);
	else
		take_scalar(global, read_scalar(global, half));
}

/* In order of birth. Of an element that is in both, the preserved version comes last and stays. */
static void merge_versions(const struct shared *global, const struct snapshot *preserved)
{
	const struct snapshot_item *kept = preserved->items, *end = kept + preserved->count;
	u64 began = read_word(SP_WORD_COPY_BEGAN) ?: -1;

	forget_elements(global);
	for_each_item(item, &global->known_elements) {
		for (; kept < end && kept->born_ns < item->born_ns; kept++)
			take_item(global, kept);
		if (item->born_ns < began)
			take_item(global, item);
	}
	for (; kept < end; kept++)
		take_item(global, kept);
}

void finish_copy(struct shared *global, u32 idle_half)
{
	struct snapshot preserved = { 0 };
	struct sp_bpf_element *kept;

	if (is_array(global)) {
		take_snapshot(&preserved, &global->hashes[idle_half]);
		merge_versions(global, &preserved);
		free_snapshot(&preserved);
	} else if ((kept = read_scalar(global, idle_half))->born_ns) {
		take_scalar(global, kept);
	} else {
		free(kept);
	}
}
