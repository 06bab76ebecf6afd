/* Statistics. Each CPU accumulates its own share; an extractor adds the shares up. */
#ifndef SP_AGGREGATE_H
#define SP_AGGREGATE_H

#include "core/maps/map.h"
#include "core/maps/variance.h"

enum sp_extractor { SP_COUNT, SP_SUM, SP_MIN, SP_MAX, SP_AVG, SP_VARIANCE };

/* Followed by a struct sp_moments if the map keeps squares, and then by the buckets. */
struct sp_aggregate {
	s64 count;
	s64 sum;
	s64 min;
	s64 max;
};

static inline u32 sp_buckets_offset(const struct sp_map *map)
{
	return sizeof(struct sp_aggregate) + (map->keeps_squares ? sizeof(struct sp_moments) : 0);
}

static inline u32 sp_aggregate_size(const struct sp_map *map)
{
	return sp_buckets_offset(map) + map->histogram.buckets * sizeof(s64);
}

/* Adds to this CPU's share of an element, and returns that share. */
static inline struct sp_aggregate *sp_accumulate(const struct sp_context *c,
						 const struct sp_map *map,
						 const struct sp_entry *entry, s64 sample)
{
	struct sp_aggregate *share = sp_value_at(map, entry, c->cpu_slot);

	if (sp_unlikely(!share->count++))
		share->min = share->max = sample;
	else if (sp_unlikely(sample < share->min))
		share->min = sample;
	else if (sp_unlikely(sample > share->max))
		share->max = sample;
	share->sum += sample;
	return share;
}

/* Of the count, the sum and the extremes. */
void sp_merge_samples(struct sp_aggregate *total, const struct sp_aggregate *share);

static inline bool sp_has_samples(struct sp_context *c, const struct sp_entry *entry)
{
	if (!entry)
		sp_fail(c, "empty aggregate");
	return entry;
}

/* Fails if there are no samples, except for SP_COUNT and SP_SUM. */
s64 sp_extract(struct sp_context *c, const struct sp_map *map, const struct sp_entry *entry,
	       enum sp_extractor which);
/* The same for an element that has samples. */
s64 sp_statistic(const struct sp_map *map, const struct sp_entry *entry, enum sp_extractor which);

/* For a map that keeps squares. */
void sp_add_moments(struct sp_aggregate *aggregate, s64 sample);
void sp_merge_moments(struct sp_moments *total, const struct sp_moments *share);
s64 sp_variance(const struct sp_map *map, const struct sp_entry *entry, s64 count);

static inline void sp_add_to_bucket(const struct sp_map *map, struct sp_aggregate *aggregate,
				    s64 sample)
{
	s64 *buckets = (void *)((char *)aggregate + sp_buckets_offset(map));

	buckets[sp_bucket_of(&map->histogram, sample)]++;
}

s64 sp_read_bucket(struct sp_context *c, const struct sp_map *map, const struct sp_entry *entry,
		   s64 bucket);
void sp_read_histogram(struct sp_context *c, struct sp_buffer *blob, const struct sp_map *map,
		       const struct sp_entry *entry);

#endif
