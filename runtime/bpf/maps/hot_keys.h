/*
 * Finding an element in a hash takes a helper some hundreds of instructions. So each CPU also adds
 * to the busiest elements of an array in a cache, where a key has one possible place. That is only
 * one more share of an element that the hash holds too, so overflow and order stay exact.
 */
#ifndef SP_BPF_HOT_KEYS_H
#define SP_BPF_HOT_KEYS_H

#include "bpf/maps/elements.h"
#include "bpf/maps/scatter.h"

SP_MAP(sp_key_caches, SP_ARRAY, 4, SP_KEY_CACHE_SIZE, 1);

/* These are constants. */
struct sp_key_cache {
	u32 number;
	u64 place_size;
	u64 element_size;
	u64 key_size;
};

#define SP_KEY_CACHE(...) ((struct sp_key_cache){ __VA_ARGS__ })

/* The only place where the key at SP_KEY_AT can be. It starts with its count of visits. */
sp_inline volatile u64 *sp_place_in_cache(struct sp_scratch *c, struct sp_key_cache cache, char *places)
{
	const volatile u64 *key = sp_at(c, SP_KEY_AT);
	u64 hash = 0;

	sp_unrolled for (u64 i = 0; i < cache.key_size / 8; i++)
		hash = sp_scatter(hash + key[i]);
	return (void *)places + ((hash >> (64 - SP_KEY_CACHE_BITS)) & -cache.place_size);
}

sp_inline bool sp_has_settled(struct sp_scratch *c, struct sp_key_cache cache, volatile u64 *place)
{
	const volatile u64 *key = sp_at(c, SP_KEY_AT), *kept_key = place + cache.element_size / 8;
	u64 difference = 0;

	sp_unrolled for (u64 i = 0; i < cache.key_size / 8; i++)
		difference |= kept_key[i] ^ key[i];
	difference |= *place ^ SP_VISITS_TO_SETTLE;
	SP_PIN(difference);
	return !sp_unlikely(difference);
}

sp_inline void *sp_count_visit(struct sp_scratch *c, struct sp_key_cache cache, volatile u64 *place,
			       struct sp_bpf_element *element)
{
	if (element && *place != SP_VISITS_TO_SETTLE && ++*place == SP_VISITS_TO_SETTLE)
		sp_copy_words((u64 *)place + cache.element_size / 8, sp_at(c, SP_KEY_AT),
			      cache.key_size);
	return element;
}

/* For an array that has halves. `insertion` gives the element in the hash, if that is needed. */
#define SP_INSERT_CACHED(cache, insertion) ({							\
	char *places = sp_entry_of(&sp_key_caches,						\
		SP_KEY_CACHE_ENTRY(c->cpu, c->half, (cache).number, SP_KEY_CACHE_COUNT));	\
	void *found = NULL;									\
												\
	if (places) {										\
		volatile u64 *place = sp_place_in_cache(c, cache, places);			\
												\
		found = sp_has_settled(c, cache, place) ? (void *)place :			\
			sp_count_visit(c, cache, place, insertion);				\
	}											\
	found;											\
})

#endif
