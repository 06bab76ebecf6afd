/* Reads the histogram of an aggregate. */
#include "core/maps/aggregate.h"
#include "core/values/buffer.h"

static s64 bucket_total(const struct sp_map *map, const struct sp_entry *entry, u32 bucket)
{
	s64 total = 0;

	for (u32 cpu_slot = 0; cpu_slot < map->cpu_slots; cpu_slot++) {
		const char *share = sp_value_at(map, entry, cpu_slot);

		total += ((const s64 *)(share + sp_buckets_offset(map)))[bucket];
	}
	return total;
}

s64 sp_read_bucket(struct sp_context *c, const struct sp_map *map, const struct sp_entry *entry,
		   s64 bucket)
{
	if (!sp_has_samples(c, entry))
		return 0;
	if (bucket < 0 || bucket >= map->histogram.buckets) {
		sp_fail(c, "histogram index out of range");
		return 0;
	}
	return bucket_total(map, entry, bucket);
}

void sp_read_histogram(struct sp_context *c, struct sp_buffer *blob, const struct sp_map *map,
		       const struct sp_entry *entry)
{
	u32 length = sizeof(map->histogram);

	if (!sp_has_samples(c, entry))
		return;
	__builtin_memcpy(blob->text, &map->histogram, length);
	for (u32 bucket = 0; bucket < map->histogram.buckets; bucket++) {
		s64 total = bucket_total(map, entry, bucket);

		__builtin_memcpy(blob->text + length, &total, sizeof(total));
		length += sizeof(total);
	}
	sp_truncate(blob, length);
}
