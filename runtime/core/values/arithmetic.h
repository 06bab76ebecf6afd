/* Division that also links into an ARMv7 kernel, which has no helper for 64-bit operands. */
#ifndef SP_ARITHMETIC_H
#define SP_ARITHMETIC_H

#include "core/types.h"

/* The divisor must not be zero. */
#if __SIZEOF_LONG__ == 8
static inline u64 sp_unsigned_quotient(u64 dividend, u64 divisor)
{
	return dividend / divisor;
}
#else
u64 sp_unsigned_quotient(u64 dividend, u64 divisor);
#endif

static inline u64 sp_magnitude(s64 value)
{
	return value < 0 ? -(u64)value : (u64)value;
}

/* Rounds toward zero. The lowest integer divided by -1 wraps around to itself. */
static inline s64 sp_quotient(s64 dividend, s64 divisor)
{
	u64 quotient = sp_unsigned_quotient(sp_magnitude(dividend), sp_magnitude(divisor));

	return (dividend < 0) != (divisor < 0) ? -quotient : quotient;
}

static inline s64 sp_remainder(s64 dividend, s64 divisor)
{
	return dividend - (u64)sp_quotient(dividend, divisor) * divisor;
}

#endif
