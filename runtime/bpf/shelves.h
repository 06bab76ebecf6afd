/*
 * Finding an element in a hash takes a helper some hundreds of instructions. So each CPU also adds
 * to the busiest elements of an array on a shelf, where a key has one possible place. That is only
 * one more share of an element that the hash holds too, so overflow and order stay exact.
 */
#ifndef SP_BPF_SHELVES_H
#define SP_BPF_SHELVES_H

#include "bpf/elements.h"
#include "bpf/scatter.h"

SP_MAP(sp_shelves, SP_ARRAY, 4, SP_SHELF_SIZE, 1);

/* These are constants. */
struct sp_shelf {
	u32 number;
	u64 place_size;
	u64 element_size;
	u64 key_size;
};

#define SP_SHELF(...) ((struct sp_shelf){ __VA_ARGS__ })

/* As sp_insert(), for an array that has halves. */
sp_inline struct sp_bpf_element *sp_insert_by_shelf(struct sp_lane *c, struct sp_shelf shelf,
						    void *first_half, void *second_half,
						    enum sp_reason overflow, u32 capacity_word)
{
	char *places = sp_entry_of(&sp_shelves,
				   SP_SHELF_ENTRY(c->cpu, c->half, shelf.number, SP_SHELF_COUNT));
	const volatile u64 *key = sp_at(c, SP_KEY_AT);
	u64 hash = 0, difference = 0;
	struct sp_bpf_element *element;
	volatile u64 *visits, *kept_key;

	if (!places)
		return NULL;
	sp_unrolled for (u64 i = 0; i < shelf.key_size / 8; i++)
		hash = sp_scatter(hash + key[i]);
	visits = (void *)places + ((hash >> (64 - SP_SHELF_BITS)) & -shelf.place_size);
	kept_key = visits + shelf.element_size / 8;
	sp_unrolled for (u64 i = 0; i < shelf.key_size / 8; i++)
		difference |= kept_key[i] ^ key[i];
	difference |= *visits ^ SP_VISITS_TO_SETTLE;
	SP_PIN(difference);
	if (!sp_unlikely(difference))
		return (void *)visits;

	element = sp_insert(c, c->half ? second_half : first_half, false, overflow, capacity_word);
	if (element && *visits != SP_VISITS_TO_SETTLE && ++*visits == SP_VISITS_TO_SETTLE)
		sp_unrolled for (u64 i = 0; i < shelf.key_size / 8; i++)
			kept_key[i] = key[i];
	return element;
}

#endif
