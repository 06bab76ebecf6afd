/*
 * Walks in order of age, by a list of the keys: see struct sp_bpf_listing. Deleting an element leaves
 * its listing, until a walk finds that it is stale. So a walk that stops at the oldest element takes
 * one step, and one more for each deletion before it.
 */
#ifndef SP_BPF_KEY_INDEX_H
#define SP_BPF_KEY_INDEX_H

#include "bpf/maps/walks.h"

/* It describes an array. All but `map` and `half` are constants. */
struct sp_array {
	void *map;
	void *key_index;
	u64 half;
	u32 capacity_word;
	u32 key_size;
};

typedef long (*sp_visitor)(void *map, const char *key, struct sp_bpf_element *element,
			   struct sp_scratch **scratch);

sp_inline volatile u64 *sp_index_count(struct sp_scratch *c, struct sp_array array, u32 which)
{
	return sp_entry_of(array.key_index, which) ?: &c->word;
}

sp_inline volatile u64 *sp_runner_count(struct sp_scratch *c, struct sp_array array)
{
	return sp_index_count(c, array, SP_RUNNER_LISTED + array.half);
}

/* Where the listing is in the ring. */
sp_inline u64 sp_ring_position(struct sp_scratch *c, struct sp_array array, u64 number)
{
	u64 size = SP_RING_SIZE(*sp_word(c, array.capacity_word));
	u64 position = *sp_index_count(c, array, SP_RING_START) + number;

	return position - (size & ~sp_sign_mask(position - size));
}

sp_inline struct sp_bpf_listing *sp_own_listing(struct sp_scratch *c, struct sp_array array, u64 number)
{
	return sp_entry_of(array.key_index, SP_FIRST_LISTING + sp_ring_position(c, array, number));
}

/* c->cursor counts the runner's listings from below zero, and then the handlers'. */
sp_inline struct sp_bpf_listing *sp_next_listing(struct sp_scratch *c, struct sp_array array)
{
	volatile u64 *count = sp_index_count(c, array, SP_HANDLERS_LISTED);

	if (c->cursor < 0)
		return sp_entry_of(array.key_index, SP_RUNNER_LISTINGS(*sp_word(c, array.capacity_word),
								       array.half) - 1 - c->cursor);
	if ((u64)c->cursor < *count)
		return sp_own_listing(c, array, c->cursor);
	*count = c->listings_kept;
	return NULL;
}

/* One at the start of its list is dropped at once. */
sp_inline void sp_pass_stale_listing(struct sp_scratch *c, struct sp_array array)
{
	if (!c->cursor) {
		*sp_index_count(c, array, SP_RING_START) = sp_ring_position(c, array, 1);
		--*sp_index_count(c, array, SP_HANDLERS_LISTED);
		return;
	}
	if (c->cursor + *sp_runner_count(c, array) == 0)
		--*sp_runner_count(c, array);
	c->cursor++;
}

/* It closes the gap behind it. What it leaves is stale, in case the walk stops here. */
sp_inline void sp_keep_listing(struct sp_scratch *c, struct sp_array array,
			       struct sp_bpf_listing *listing)
{
	struct sp_bpf_listing *place;

	if (c->cursor++ < 0 || ++c->listings_kept == c->cursor)
		return;
	place = sp_own_listing(c, array, c->listings_kept - 1);
	if (!place)
		return;
	sp_copy_words(place, listing, sizeof(*listing) + array.key_size);
	listing->born_ns = 0;
}

sp_inline bool sp_visit_next(struct sp_scratch *c, struct sp_array array, sp_visitor visit)
{
	struct sp_bpf_listing *listing = sp_next_listing(c, array);
	struct sp_bpf_element *element;

	if (!listing)
		return true;
	element = bpf_map_lookup_elem(array.map, listing->key);
	if (!element || element->born_ns != listing->born_ns) {
		sp_pass_stale_listing(c, array);
		return false;
	}
	sp_keep_listing(c, array, listing);
	sp_barrier();
	return visit(array.map, listing->key, element, &c);
}

/* Defines visitor##_walk, for SP_CALL(). */
#define SP_WALK(visitor, array)								\
	sp_inline bool visitor##_step(struct sp_scratch *c)				\
	{										\
		return sp_visit_next(c, array, visitor);				\
	}										\
	SP_STEPS(visitor##_step, SP_WALK_ITERATIONS)					\
	sp_inline s64 visitor##_walk(struct sp_scratch *c)				\
	{										\
		c->cursor = -*sp_runner_count(c, array);				\
		c->listings_kept = 0;							\
		if (!visitor##_step_repeatedly(c))					\
			sp_fail_fatally(c, SP_LONG_WALK, 0);				\
		return 0;								\
	}										\
	SP_SUBPROGRAM(visitor##_walk)

#define SP_LISTED_VISITOR(name, array)			\
	sp_inline long name(SP_VISITOR_PARAMETERS);	\
	SP_WALK(name, array)				\
	sp_inline long name(SP_VISITOR_PARAMETERS)

/* Then at least half of the handlers' listings are stale. */
sp_inline bool sp_is_crowded(struct sp_scratch *c, struct sp_array array)
{
	return *sp_index_count(c, array, SP_HANDLERS_LISTED) >=
	       SP_RING_SIZE((u64)*sp_word(c, array.capacity_word));
}

/* Lists the element that has just been added. */
sp_inline void sp_enrol(struct sp_scratch *c, struct sp_array array)
{
	struct sp_bpf_listing *listing =
		sp_own_listing(c, array, (*sp_index_count(c, array, SP_HANDLERS_LISTED))++);

	if (!listing)
		return;
	listing->born_ns = SP_LONG(SP_FRESH_AT);
	sp_copy_words(listing->key, sp_at(c, SP_KEY_AT), array.key_size);
}

#endif
