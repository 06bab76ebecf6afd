/* Histograms: which bucket a value counts in, and the chart. */
#ifndef SP_HISTOGRAM_H
#define SP_HISTOGRAM_H

#include "core/values/format.h"

#define SP_MAX_BUCKETS 128
#define SP_ZERO_BUCKET 64

/* A width of 0 means logarithmic. As a blob, this is followed by an s64 count for each bucket. */
struct sp_histogram {
	s64 low;
	s64 high;
	s64 width;
	s64 buckets;
};

/*
 * Linear: bucket 0 is for values below `low`, and the last for those past the bucket of `high`.
 * Logarithmic: bucket 64 is for zero, 65 + n for 2^n and up, 63 - n for -2^n and down.
 */
u32 sp_bucket_of(const struct sp_histogram *shape, s64 value);

struct sp_range {
	s64 least;
	s64 most;
};

/* The values that count in a bucket. */
struct sp_range sp_range_of(const struct sp_histogram *shape, u32 bucket);

/* The blob need not be aligned. False once the sink takes no more. */
bool sp_draw_histogram(struct sp_sink *sink, struct sp_str blob);

#endif
