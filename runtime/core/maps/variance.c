/* The variance of an aggregate, of which each CPU has a share. */
#include "core/maps/aggregate.h"

static void add(union sp_wide *total, const union sp_wide *term)
{
	sp_add_wide(total, term->words[0], term->words[1], term->words[2], term->words[3]);
}

void sp_add_moments(struct sp_aggregate *aggregate, s64 sample)
{
	sp_add_to_moments((void *)(aggregate + 1), sample);
}

void sp_merge_moments(struct sp_moments *total, const struct sp_moments *share)
{
	add(&total->sum, &share->sum);
	add(&total->squares, &share->squares);
}

s64 sp_variance(const struct sp_map *map, const struct sp_entry *entry, s64 count)
{
	struct sp_variance_work work = { 0 };

	if (count < 2)
		return 0;
	for (u32 cpu_slot = 0; cpu_slot < map->cpu_slots; cpu_slot++) {
		const struct sp_aggregate *share = sp_value_at(map, entry, cpu_slot);

		sp_merge_moments(&work.moments, (const void *)(share + 1));
	}
	return sp_variance_of(&work, count);
}
