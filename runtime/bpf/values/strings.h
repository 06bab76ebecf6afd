/*
 * Making and comparing strings. Each is a struct sp_bpf_text in the scratch area, with room for the
 * longest value that the translator can foresee, and 8 bytes more.
 */
#ifndef SP_BPF_STRINGS_H
#define SP_BPF_STRINGS_H

#include "bpf/values/arithmetic.h"

struct sp_string {
	u64 at;
	u64 most;	/* a constant that its length cannot exceed */
	bool is_literal;	/* so `most` is its length */
};

#define SP_STRING(at, most) ((struct sp_string){ at, most, false })
#define SP_CONSTANT(at, length) ((struct sp_string){ SP_LITERALS_AT + (at), length, true })
#define SP_ANY_STRING(at) SP_STRING(at, SP_MAX_STRING - 1)

#define sp_length_in_range(length) sp_masked(length, SP_LENGTH_MASK)
/* The bytes of a string of this length, padded. */
#define sp_padded(length) (((length) | 7) + 1)

sp_inline struct sp_bpf_text *sp_text(struct sp_scratch *c, u64 at)
{
	return sp_at(c, at);
}

sp_inline u64 sp_length(struct sp_scratch *c, struct sp_string string)
{
	return string.is_literal ? string.most : sp_text(c, string.at)->length;
}

sp_inline u64 sp_byte(struct sp_scratch *c, u64 at, u64 position)
{
	return *(u8 *)sp_at(c, at + sizeof(struct sp_bpf_text) + position);
}

sp_inline void sp_truncate(struct sp_scratch *c, u64 at, u64 length)
{
	struct sp_bpf_text *string = sp_text(c, at);

	string->length = length;
	sp_put_unaligned(string->text + sp_length_in_range(length), 0);
}

/* `width` is the room for text: a constant, and if it is large a power of two. */
#define sp_copy_text(to, from, width) do {							\
	const struct sp_bpf_text *source = (const void *)(from);				\
												\
	if ((width) < SP_MOST_UNROLLED_BYTES)							\
		sp_copy_words(to, source, sizeof(*source) + (width));				\
	else											\
		sp_copy(to, source,								\
			sizeof(*source) + sp_padded(sp_masked(source->length, (width) - 1)));	\
} while (0)

sp_inline void sp_assign(struct sp_scratch *c, u64 to, struct sp_string from)
{
	if (from.is_literal || sp_padded(from.most) < SP_MOST_UNROLLED_BYTES)
		sp_copy_words(sp_at(c, to), sp_at(c, from.at), 8 + sp_padded(from.most));
	else
		sp_copy_text(sp_at(c, to), sp_at(c, from.at), SP_LENGTH_MASK + 1);
}

/* `from` is the offset of the bytes. What does not fit is cut off. */
sp_inline s64 sp_append_bytes(struct sp_scratch *c, u64 to, u64 from, u64 count)
{
	struct sp_bpf_text *string = sp_text(c, to);
	u64 length = string->length;

	count = sp_least(count, SP_MAX_STRING - 1 - length);
	sp_copy(string->text + sp_length_in_range(length), sp_at(c, from), sp_length_in_range(count));
	sp_truncate(c, to, length + count);
	return 0;
}

sp_inline void sp_append(struct sp_scratch *c, u64 to, struct sp_string from)
{
	sp_append_bytes(c, to, from.at + sizeof(struct sp_bpf_text), sp_length(c, from));
}

/* From a string with no length, in `size` bytes that hold its NUL. */
sp_inline void sp_assign_c_string(struct sp_scratch *c, u64 to, const void *from, u64 size)
{
	int copied = bpf_probe_read_kernel_str(sp_text(c, to)->text, size, (u64)from);

	sp_truncate(c, to, sp_not_negative((s64)copied - 1));
}

/* Returns from the caller once these words decide the order, as -1, 0 or 1. */
#define SP_ORDER_WORDS(left, right) do {					\
	u64 a = left, b = right;						\
										\
	if (a != b)								\
		return sp_below_mask(__builtin_bswap64(a), __builtin_bswap64(b)) | 1;	\
	if (!(a >> 56))								\
		return 0;							\
} while (0)

/* Of padded texts, one of which fits in `width` bytes. */
sp_inline s64 sp_order_of(const u64 *left, const u64 *right, u64 width)
{
	if (width <= SP_MOST_UNROLLED_BYTES || !SP_HAS_CALLS)
		sp_unrolled for (u64 i = 0; i < width / 8; i++)
			SP_ORDER_WORDS(left[i], right[i]);
	else
		sp_rolled for (u64 i = 0; i < width / 8; i++)
			SP_ORDER_WORDS(left[i], right[i]);
	return 0;
}

sp_inline s64 sp_compare_any(struct sp_scratch *c, u64 left, u64 right)
{
	return sp_order_of(sp_at(c, left + 8), sp_at(c, right + 8), sp_padded(SP_MAX_STRING - 1));
}

SP_SUBPROGRAM(sp_compare_any, a, b)

/* Below, at or above zero. Bytes compare as unsigned. */
sp_inline s64 sp_compare(struct sp_scratch *c, struct sp_string left, struct sp_string right)
{
	u64 width = sp_padded(left.most < right.most ? left.most : right.most);

	if (width > SP_MOST_UNROLLED_BYTES && SP_HAS_CALLS)
		return SP_CALL(sp_compare_any, left.at, right.at);
	return sp_order_of(sp_at(c, left.at + 8), sp_at(c, right.at + 8), width);
}

sp_inline bool sp_equal(struct sp_scratch *c, struct sp_string left, struct sp_string right)
{
	u64 width = sp_padded(left.is_literal ? left.most : right.most), difference = 0;
	const u64 *a = sp_at(c, left.at), *b = sp_at(c, right.at);

	if (!(left.is_literal || right.is_literal) || width > SP_MOST_UNROLLED_BYTES)
		return !sp_compare(c, left, right);
	sp_unrolled for (u64 i = 0; i <= width / 8; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

#endif
