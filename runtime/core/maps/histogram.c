#include "core/maps/histogram.h"

#include "core/values/arithmetic.h"

#define HIGHEST 0x7fffffffffffffffLL
#define LOWEST (-HIGHEST - 1)

u32 sp_bucket_of(const struct sp_histogram *shape, s64 value)
{
	u64 step;

	if (!shape->width) {
		u32 bits = value ? 64 - __builtin_clzll(sp_magnitude(value)) : 0;

		return value < 0 ? SP_ZERO_BUCKET - bits : SP_ZERO_BUCKET + bits;
	}
	if (value < shape->low)
		return 0;
	step = sp_unsigned_quotient((u64)value - shape->low, shape->width);
	return step < (u64)shape->buckets - 2 ? step + 1 : (u64)shape->buckets - 1;
}

static struct sp_range linear_range(const struct sp_histogram *shape, u32 bucket)
{
	s64 least = shape->low + (u64)shape->width * (bucket - 1), most;

	if (!bucket)
		return (struct sp_range){ LOWEST, (u64)shape->low - 1 };
	most = (u64)least + shape->width - 1;
	return (struct sp_range){ least, bucket + 1 == shape->buckets || most < least ? HIGHEST : most };
}

struct sp_range sp_range_of(const struct sp_histogram *shape, u32 bucket)
{
	u32 bits = bucket < SP_ZERO_BUCKET ? SP_ZERO_BUCKET - bucket : bucket - SP_ZERO_BUCKET;
	u64 near, far;

	if (shape->width)
		return linear_range(shape, bucket);
	if (!bits || bits >= 64)
		return bits ? (struct sp_range){ LOWEST, LOWEST } : (struct sp_range){ 0, 0 };
	near = 1ULL << (bits - 1);
	far = 2 * near - 1;
	return bucket < SP_ZERO_BUCKET ? (struct sp_range){ -far, -near } : (struct sp_range){ near, far };
}
