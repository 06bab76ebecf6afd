/* A merge sort of linked entries: stable, without recursion, and able to keep only the first few. */
#include "core/values/buffer.h"
#include "core/maps/order.h"

#define MOST_RUNS 32

static void *field_of(const struct sp_order *order, const struct sp_entry *entry)
{
	return order->column == SP_BY_VALUE ? entry->value :
					      sp_key_at(order->map, entry, order->column);
}

static bool compares_strings(const struct sp_order *order)
{
	return order->column == SP_BY_VALUE ? order->map->value_type == SP_STRINGS :
					      order->map->key_types[order->column] == 's';
}

static s64 number_of(const struct sp_order *order, const struct sp_entry *entry)
{
	if (order->column == SP_BY_VALUE && order->map->value_type == SP_AGGREGATES)
		return sp_statistic(order->map, entry, order->extractor);
	return compares_strings(order) ? 0 : *(s64 *)field_of(order, entry);
}

static bool precedes(const struct sp_order *order, const struct sp_entry *a,
		     const struct sp_entry *b)
{
	s64 left = sp_rank_of(order, a)->number, right = sp_rank_of(order, b)->number;
	int sign = (left > right) - (left < right);

	if (!sign && compares_strings(order))
		sign = sp_compare(sp_view(field_of(order, a)), sp_view(field_of(order, b)));
	return sign * order->direction < 0;
}

static struct sp_entry *merge(const struct sp_order *order, struct sp_entry *older,
			      struct sp_entry *newer, s64 wanted)
{
	struct sp_entry *first, **link = &first;

	for (; older && newer && wanted > 0; wanted--) {
		struct sp_entry **run = precedes(order, newer, older) ? &newer : &older;

		*link = *run;
		link = &sp_rank_of(order, *run)->next;
		*run = *link;
	}
	*link = wanted > 0 ? older ?: newer : NULL;
	return first;
}

struct sp_entry *sp_sort(const struct sp_order *order, s64 wanted)
{
	/* As the digits of a binary counter: run N was made of 2 ** N entries. */
	struct sp_entry *runs[MOST_RUNS] = { NULL }, *sorted = NULL;

	sp_for_each_entry(entry, order->map) {
		struct sp_entry *carry = entry, **run = runs;

		*sp_rank_of(order, entry) = (struct sp_rank){ number_of(order, entry), NULL };
		for (; *run; *run++ = NULL)
			carry = merge(order, *run, carry, wanted);
		*run = carry;
	}
	for (u32 i = 0; i < MOST_RUNS; i++)
		if (runs[i])
			sorted = merge(order, runs[i], sorted, wanted);
	return sorted;
}
