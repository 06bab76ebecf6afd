/*
 * The exact sample variance, (n * sum(x^2) - sum(x)^2) / (n * (n - 1)), in 256-bit integers.
 * BPF and native code share it.
 */
#ifndef SP_VARIANCE_H
#define SP_VARIANCE_H

#include "core/values/branchless.h"

#define SP_LIMBS 8

/* A 256-bit integer in two's complement, low part first. */
union sp_wide {
	u32 limbs[SP_LIMBS];
	u64 words[SP_LIMBS / 2];
};

/* Wide enough that no run of 64-bit samples overflows them, so the variance is exact. */
struct sp_moments {
	union sp_wide sum;
	union sp_wide squares;
};

struct sp_variance_work {
	struct sp_moments moments;
	union sp_wide count, spread;
};

sp_inline void sp_add_wide(union sp_wide *total, u64 lowest, u64 low, u64 high, u64 highest)
{
	u64 carry = 0;

	sp_unrolled for (int i = 0; i < SP_LIMBS / 2; i++) {
		u64 term = i == 0 ? lowest : i == 1 ? low : i == 2 ? high : highest;
		u64 old = total->words[i], sum = old + term + carry;

		carry = ((old & term) | ((old | term) & ~sum)) >> 63;
		total->words[i] = sum;
	}
}

sp_inline void sp_add_to_moments(struct sp_moments *moments, s64 sample)
{
	u64 sign = sp_sign_mask(sample), size = (sample ^ sign) - sign;

	sp_add_wide(&moments->sum, sample, sign, sign, sign);
	sp_add_wide(&moments->squares, size * size, sp_high_product(size, size), 0, 0);
}

sp_inline void sp_add_product(sp_in_memory union sp_wide *total, sp_in_memory union sp_wide *a,
			      sp_in_memory union sp_wide *b)
{
	sp_unrolled for (int i = 0; i < SP_LIMBS; i++) {
		u64 carry = 0;

		sp_unrolled for (int j = 0; i + j < SP_LIMBS; j++) {
			carry += (u64)a->limbs[i] * b->limbs[j] + total->limbs[i + j];
			total->limbs[i + j] = carry;
			carry >>= 32;
		}
	}
}

sp_inline void sp_negate_wide(sp_in_memory union sp_wide *wide)
{
	u64 carry = 1;

	sp_unrolled for (int i = 0; i < SP_LIMBS; i++) {
		carry += (u32)~wide->limbs[i];
		wide->limbs[i] = carry;
		carry >>= 32;
	}
}

/* Both are positive, and the divisor is below 2^63, so the remainder needs only 64 bits. */
sp_inline void sp_divide_wide(sp_in_memory union sp_wide *wide, u64 divisor)
{
	u64 remainder = 0;

	sp_rolled for (long limb = SP_LIMBS - 1; limb >= 0; limb--) {
		u64 bits = (u64)wide->limbs[limb] << 32;

		if (!(bits | remainder))
			continue;
		sp_rolled for (long i = 0; i < 32; i++) {
			u64 fits;

			remainder = remainder << 1 | bits >> 63;
			fits = ~sp_sign_mask(remainder - divisor);
			remainder -= divisor & fits;
			bits = (bits << 1) - fits;
		}
		wide->limbs[limb] = bits;
	}
}

/* Of `count` samples, at least 2, whose moments are in `work`. It stops at the highest long. */
sp_inline s64 sp_variance_of(sp_in_memory struct sp_variance_work *work, s64 count)
{
	u64 excess;

	sp_unrolled for (int i = 0; i < SP_LIMBS / 2; i++) {
		work->count.words[i] = i ? 0 : count;
		work->spread.words[i] = 0;
	}
	sp_add_product(&work->spread, &work->moments.sum, &work->moments.sum);
	sp_negate_wide(&work->spread);
	sp_add_product(&work->spread, &work->count, &work->moments.squares);
	sp_divide_wide(&work->spread, count);
	sp_divide_wide(&work->spread, count - 1);

	excess = work->spread.words[0] >> 63;
	sp_unrolled for (int i = 1; i < SP_LIMBS / 2; i++)
		excess |= work->spread.words[i];
	return excess ? ~0ULL >> 1 : work->spread.words[0];
}

#endif
