/* Arithmetic without branches, and without what an old kernel or ARMv7's JIT lacks. */
#ifndef SP_BPF_ARITHMETIC_H
#define SP_BPF_ARITHMETIC_H

#include "bpf/scratch.h"
#include "core/values/branchless.h"

/* Of numbers whose difference does not overflow. */
sp_inline s64 sp_least(s64 a, s64 b)
{
	return b + ((a - b) & sp_sign_mask(a - b));
}

sp_inline s64 sp_not_negative(s64 value)
{
	return value & ~sp_sign_mask(value);
}

sp_inline u64 sp_magnitude(s64 value)
{
	return (value ^ sp_sign_mask(value)) - sp_sign_mask(value);
}

/* All ones if a < b. */
sp_inline u64 sp_below_mask(u64 a, u64 b)
{
	return sp_sign_mask((~a & b) | (~(a ^ b) & (a - b)));
}

/* The divisor is not 0, and at most 2^63. */
sp_inline u64 sp_unsigned_quotient(u64 dividend, u64 divisor)
{
	u64 remainder = 0;

	if (SP_HAS_FULL_JIT || SP_HAS_INTERPRETER)
		return dividend / divisor;
	sp_unrolled for (int bit = 0; bit < 64; bit++) {
		u64 fits;

		remainder = remainder << 1 | dividend >> 63;
		fits = ~sp_sign_mask(remainder - divisor);
		remainder -= divisor & fits;
		dividend = (dividend << 1) - fits;
	}
	return dividend;
}

sp_inline s64 sp_with_sign(u64 magnitude, s64 sign)
{
	return (magnitude ^ sp_sign_mask(sign)) - sp_sign_mask(sign);
}

/* Rounds toward zero. The lowest integer divided by -1 wraps around to itself. */
sp_inline s64 sp_quotient(s64 dividend, s64 divisor)
{
	return sp_with_sign(sp_unsigned_quotient(sp_magnitude(dividend), sp_magnitude(divisor)),
			    dividend ^ divisor);
}

/* The same for a constant divisor whose magnitude is 2^(64 + shift) / reciprocal. */
sp_inline s64 sp_scaled_quotient(s64 dividend, s64 divisor, u64 reciprocal, u64 shift)
{
	return sp_with_sign(sp_high_product(sp_magnitude(dividend), reciprocal) >> shift,
			    dividend ^ divisor);
}

/* How many bits it takes to write `value`. */
sp_inline u64 sp_bit_length(u64 value)
{
	u64 length = 0;

	sp_unrolled for (int step = 5; step >= 0; step--) {
		u64 shift = (1 << step) & sp_sign_mask(-(value >> (1 << step)));

		value >>= shift;
		length += shift;
	}
	return length + value;
}

#endif
