/* The types that all of the runtime shares. Where kernel headers are used, they come first. */
#ifndef SP_TYPES_H
#define SP_TYPES_H

#if !defined(__KERNEL__) || !defined(_LINUX_TYPES_H)
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
#ifdef __KERNEL__
typedef _Bool bool;
enum { false, true };
#define NULL ((void *)0)
#else
#include <stdbool.h>
#include <stddef.h>
#endif
#endif

#define sp_likely(condition) __builtin_expect(!!(condition), 1)
#define sp_unlikely(condition) __builtin_expect(!!(condition), 0)
#define sp_always_inline __inline__ __attribute__((__always_inline__))
#define sp_noinline __attribute__((__noinline__))
/* Of what runs once, or rarely. It is compiled for size, with all that only it calls. */
#define sp_cold __attribute__((__cold__))
#define sp_unused __attribute__((__unused__))

/* A string that someone else owns. It ends with a NUL and, unless it is a blob, holds no other. */
struct sp_str {
	/* With less, gcc for ARMv7 gives each one that is passed its own place on the stack. */
	const char *text __attribute__((aligned(8)));
	unsigned long length;
};

#define SP_LITERAL(literal) ((struct sp_str){ literal, sizeof(literal) - 1 })
/* As two arguments: to pass the structure, gcc sets up a frame on x86. */
#define SP_PARTS(string) (string).text, (string).length

/* Room for a string: sp_script.max_string bytes, its NUL included. */
struct sp_buffer {
	u32 length;
	char text[];
};

/* A blob is binary data on its way to a format, in a buffer of this many bytes. */
#define SP_BLOB_SIZE 1088

/* A key or a format's argument. A string of type letters, 'n' and 's', tells which is which. */
union sp_value {
	s64 number;
	struct sp_str string;
};

#endif
