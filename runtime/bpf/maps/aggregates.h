/* Statistics, laid out as in core/maps/aggregate.h. */
#ifndef SP_BPF_AGGREGATES_H
#define SP_BPF_AGGREGATES_H

#include "bpf/maps/elements.h"
#include "core/maps/variance.h"

#define SP_ZERO_BUCKET 64
#define SP_MAX_BUCKETS 128

/* The words of an element's value. The buckets follow, after any moments. */
enum { SP_COUNT, SP_SUM, SP_MIN, SP_MAX, SP_MOMENTS };

sp_inline void sp_accumulate(s64 *value, s64 sample)
{
	if (!value[SP_COUNT]++)
		value[SP_MIN] = value[SP_MAX] = sample;
	else if (sample < value[SP_MIN])
		value[SP_MIN] = sample;
	else if (sample > value[SP_MAX])
		value[SP_MAX] = sample;
	value[SP_SUM] += sample;
}

sp_inline void sp_add_moments(s64 *value, s64 sample)
{
	sp_add_to_moments((void *)(value + SP_MOMENTS), sample);
}

sp_inline u64 sp_logarithmic_bucket(s64 sample)
{
	return SP_ZERO_BUCKET + sp_with_sign(sp_bit_length(sp_magnitude(sample)), sample);
}

/* A sample is in range up to low + last, and `step` is then (sample - low) / width. */
sp_inline u64 sp_linear_bucket(s64 sample, s64 low, u64 last, u64 step, u64 buckets)
{
	return sample < low ? 0 : (u64)sample - low > last ? buckets - 1 : step + 1;
}

/* The verifier must see the comparison and the access in one register. */
#define sp_bucket(buckets, count, number) ({						\
	u64 index = sp_masked(number, SP_MAX_BUCKETS - 1);				\
											\
	if ((count) < SP_MAX_BUCKETS && !__builtin_constant_p(index))			\
		__asm__ __volatile__("if %0 < %1 goto +1; %0 = 0" : "+r"(index) : "i"(count));	\
	(buckets) + (__builtin_constant_p(index) && index >= (count) ? 0 : index);	\
})

/* A blob for %H: struct sp_histogram, and then the counts. */
sp_inline void sp_read_histogram(struct sp_scratch *c, u64 blob, const s64 *counts, s64 low, s64 high,
				 s64 width, s64 buckets)
{
	s64 *words = (s64 *)sp_text(c, blob)->text;

	words[0] = low;
	words[1] = high;
	words[2] = width;
	words[3] = buckets;
	sp_copy(words + 4, counts, 8 * buckets);
	sp_truncate(c, blob, 8 * (4 + buckets));
}

#endif
