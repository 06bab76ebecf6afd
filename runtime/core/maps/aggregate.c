#include "core/maps/aggregate.h"
#include "core/values/arithmetic.h"

void sp_merge_samples(struct sp_aggregate *total, const struct sp_aggregate *share)
{
	if (!share->count)
		return;
	if (!total->count || share->min < total->min)
		total->min = share->min;
	if (!total->count || share->max > total->max)
		total->max = share->max;
	total->count += share->count;
	total->sum += share->sum;
}

static struct sp_aggregate total_of(const struct sp_map *map, const struct sp_entry *entry)
{
	struct sp_aggregate total = { 0 };

	for (u32 cpu_slot = 0; cpu_slot < map->cpu_slots; cpu_slot++)
		sp_merge_samples(&total, sp_value_at(map, entry, cpu_slot));
	return total;
}

s64 sp_statistic(const struct sp_map *map, const struct sp_entry *entry, enum sp_extractor which)
{
	struct sp_aggregate total = total_of(map, entry);

	switch (which) {
	case SP_COUNT:
		return total.count;
	case SP_SUM:
		return total.sum;
	case SP_MIN:
		return total.min;
	case SP_MAX:
		return total.max;
	case SP_AVG:
		return sp_quotient(total.sum, total.count);
	default:
		return map->variance(map, entry, total.count);
	}
}

s64 sp_extract(struct sp_context *c, const struct sp_map *map, const struct sp_entry *entry,
	       enum sp_extractor which)
{
	if (which != SP_COUNT && which != SP_SUM && !sp_has_samples(c, entry))
		return 0;
	return entry ? sp_statistic(map, entry, which) : 0;
}
