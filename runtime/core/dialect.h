/*
 * The words in which a header is written that both BPF and native code include. Such a header keeps
 * its variables in memory, where the verifier does not follow them: see bpf/scratch.h.
 */
#ifndef SP_DIALECT_H
#define SP_DIALECT_H

#include "core/types.h"

#ifdef __bpf__

/* With no debug information of its own, its code is put down to the script's line that calls it. */
#define sp_inline sp_traceable_inline sp_nodebug
#define sp_traceable_inline static inline __attribute__((__always_inline__, __unused__))
#define sp_nodebug __attribute__((__nodebug__))
#define sp_unrolled _Pragma("clang loop unroll(full)")
#define sp_rolled _Pragma("clang loop unroll(disable)")
#define sp_in_memory volatile

/* value & mask, at this very place, however well the compiler knows the value. */
#define sp_masked(value, mask) ({							\
	u64 masked = (value);								\
											\
	if (__builtin_constant_p(masked))						\
		masked &= (mask);							\
	else										\
		__asm__ __volatile__("%0 &= %1" : "+r"(masked) : "i"(mask));		\
	masked;										\
})

#else

#define sp_inline static inline
#define sp_unrolled
#define sp_rolled
#define sp_in_memory
#define sp_masked(value, mask) ((value) & (mask))

/* bpf/scratch.h has the forms of these that let the verifier check a function only once. */
#define SP_SUBPROGRAM(function, ...)
#define SP_CALL(function, ...) function(c, ##__VA_ARGS__)

#endif

#endif
