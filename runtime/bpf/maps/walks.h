/*
 * Visiting a whole array. A hash has no order and a walk cannot pause, so each iteration of a
 * foreach is a walk of its own, which finds the first element after the last.
 */
#ifndef SP_BPF_WALKS_H
#define SP_BPF_WALKS_H

#include "bpf/maps/elements.h"

enum { SP_GO_ON, SP_STOP };

#define SP_VISITOR_PARAMETERS									\
	sp_unused void *map, sp_unused const char *key, sp_unused struct sp_bpf_element *element,	\
	struct sp_scratch **scratch

#if SP_HAS_MAP_WALKS
#define SP_VISITOR(name) static long name(SP_VISITOR_PARAMETERS)
#define SP_VISITS_IN_AN_ACTION 64

sp_inline void sp_visit_all(struct sp_scratch *scratch, void *map, void *visitor)
{
	bpf_for_each_map_elem(map, visitor, &scratch, 0);
}

/*
 * Defines visitor##_further, for an array that grows. The kernel looks into every bucket, so a large
 * array takes time though most of its elements have been deleted.
 */
#define SP_FURTHER_WALK(visitor, hash, capacity_word)					\
	sp_inline s64 visitor##_further(struct sp_scratch *c)				\
	{										\
		u64 least = (u64)*sp_word(c, capacity_word) / SP_BUCKETS_IN_A_VISIT;	\
		void *map;								\
											\
		sp_for_each_extension(map, number, hash)				\
			sp_visit_all(c, map, visitor);					\
		c->visited += sp_not_negative(least - c->visited);			\
		return 0;								\
	}										\
	SP_SUBPROGRAM(visitor##_further)
#define SP_BUCKETS_IN_A_VISIT 16
#define sp_visit_further(hash, visitor) \
	(sp_unlikely(*sp_growth_word(hash, SP_GROWTH_HAS_SPILLED)) ? SP_CALL(visitor##_further) : 0)
#else
#define SP_VISITS_IN_AN_ACTION 16
#endif

/* The verifier wants one map at each call, so the compiler must not merge the two. */
#define sp_visit_half(c, half, first, second, visitor) ({	\
	if (half) {						\
		sp_visit_all(c, second, visitor);		\
		__asm__ __volatile__("/* second */");		\
	} else {						\
		sp_visit_all(c, first, visitor);		\
		__asm__ __volatile__("/* first */");		\
	}							\
})

/* Visits count as actions, so that MAXACTION bounds the time of a loop of walks. */
#define sp_walk(c, ...) do {						\
	c->visited = 0;							\
	__VA_ARGS__;							\
	c->actions_left -= c->visited / SP_VISITS_IN_AN_ACTION;		\
} while (0)

/* An element's place in an order. Its birth time is 0 if there is none. */
struct sp_rank {
	u64 born_ns;
	s64 number;
	u64 text[];
};

/* Constants that describe a walk. */
struct sp_search {
	u64 last_at;	/* a struct sp_rank */
	u64 best_at;	/* another */
	u64 key_at;	/* of the best */
	u64 key_size;
	u64 text_width;	/* 0 unless it sorts by a string */
	s64 direction;
};

sp_inline bool sp_follows(struct sp_search search, u64 born_ns, s64 number, const u64 *text,
			  const struct sp_rank *other)
{
	s64 sign = search.text_width ? sp_order_of(text, other->text, search.text_width) :
		   number == other->number ? 0 : number < other->number ? -1 : 1;

	return sign ? sign == search.direction : born_ns > other->born_ns;
}

sp_inline void sp_consider(struct sp_scratch *c, struct sp_search search, const char *key,
			   const struct sp_bpf_element *element, s64 number, const void *text)
{
	struct sp_rank *last = sp_at(c, search.last_at), *best = sp_at(c, search.best_at);

	if (last->born_ns && !sp_follows(search, element->born_ns, number, text, last))
		return;
	if (best->born_ns && sp_follows(search, element->born_ns, number, text, best))
		return;
	best->born_ns = element->born_ns;
	best->number = number;
	sp_copy_words(best->text, text, search.text_width);
	sp_copy_words(sp_at(c, search.key_at), key, search.key_size);
}

/* After a walk: whether it chose an element, whose key is then at search.key_at. */
sp_inline bool sp_take_best(struct sp_scratch *c, struct sp_search search)
{
	if (!SP_LONG(search.best_at))
		return false;
	sp_copy_words(sp_at(c, search.last_at), sp_at(c, search.best_at),
		      sizeof(struct sp_rank) + search.text_width);
	return true;
}

/* For an array that wraps: adds the key at SP_KEY_AT, unless the oldest element must go first. */
sp_inline bool sp_needs_room(struct sp_scratch *c, void *map)
{
	return !sp_find_element(c, map) && sp_add_element(c, map, true) == -SP_E2BIG;
}

#endif
