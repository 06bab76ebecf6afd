/* Arithmetic without branches, each of which would double the paths that BPF's verifier follows. */
#ifndef SP_BRANCHLESS_H
#define SP_BRANCHLESS_H

#include "core/dialect.h"

/* All ones if `value` is negative. */
sp_inline u64 sp_sign_mask(s64 value)
{
#ifdef __bpf__
	/* Hidden, or the compiler would turn its uses into branches. */
	if (!__builtin_constant_p(value)) {
		__asm__("%0 s>>= 63" : "+r"(value));
		return value;
	}
#endif
	return value >> 63;
}

/* The upper half of the 128-bit product. */
sp_inline u64 sp_high_product(u64 a, u64 b)
{
	u64 a0 = (u32)a, a1 = a >> 32, b0 = (u32)b, b1 = b >> 32, middle, cross;

#ifdef __bpf__
	/* Or the compiler might recognize a 128-bit product, which it cannot compile. */
	__asm__("" : "+r"(a1));
#endif
	middle = a1 * b0 + (a0 * b0 >> 32);
	cross = a0 * b1 + (u32)middle;
	return a1 * b1 + (middle >> 32) + (cross >> 32);
}

#endif
