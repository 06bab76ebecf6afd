#include "core/values/arithmetic.h"

#if __SIZEOF_LONG__ < 8
u64 sp_unsigned_quotient(u64 dividend, u64 divisor)
{
	u64 quotient = 0;

	if (dividend < divisor)
		return 0;
	if (dividend >> 32 == 0)
		return (u32)dividend / (u32)divisor;

	for (int bit = __builtin_clzll(divisor) - __builtin_clzll(dividend); bit >= 0; bit--) {
		if (dividend >= divisor << bit) {
			dividend -= divisor << bit;
			quotient |= 1ULL << bit;
		}
	}
	return quotient;
}
#endif
