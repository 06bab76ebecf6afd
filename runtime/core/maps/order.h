/*
 * The order in which one sorted foreach visits its array. Each loop has its own, so loops may
 * nest over one array. Equal elements keep the order in which they were inserted.
 */
#ifndef SP_ORDER_H
#define SP_ORDER_H

#include "core/maps/aggregate.h"

#define SP_BY_VALUE (-1)

struct sp_order {
	struct sp_map *map;
	int column;
	int direction;
	enum sp_extractor extractor;
	u32 rank;	/* which of an entry's is its own, from the last, which is 1 */
};

static inline struct sp_rank *sp_rank_of(const struct sp_order *order, const struct sp_entry *entry)
{
	return (struct sp_rank *)((char *)entry + order->map->entry_size) - order->rank;
}

/* Links the first `wanted` elements through their ranks, and returns the first of them. */
struct sp_entry *sp_sort(const struct sp_order *order, s64 wanted);

#define sp_for_each_sorted(entry, order, wanted)			\
	for (struct sp_entry *entry = sp_sort(order, wanted); entry;	\
	     entry = sp_rank_of(order, entry)->next)

#endif
