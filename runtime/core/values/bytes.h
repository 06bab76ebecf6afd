/* Short runs of bytes, a word at a time. Words may overlap, so nothing past the end is touched. */
#ifndef SP_BYTES_H
#define SP_BYTES_H

#include "core/types.h"

static sp_always_inline u64 sp_eight_at(const char *bytes)
{
	u64 word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	return word;
}

static sp_always_inline u32 sp_four_at(const char *bytes)
{
	u32 word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	return word;
}

/* The last eight bytes; of fewer, a number that tells them from all others of that length. */
static sp_always_inline u64 sp_last_word(const char *bytes, unsigned long length)
{
	if (length > 8)
		return sp_eight_at(bytes + length - 8);
	if (sp_likely(length >= 4))
		return sp_four_at(bytes) | (u64)sp_four_at(bytes + length - 4) << 32;
	return length ? (u8)bytes[0] | (u8)bytes[length / 2] << 8 | (u8)bytes[length - 1] << 16 : 0;
}

/* Compares the words that begin before the last one. */
static sp_always_inline bool sp_same_leading_words(const char *left, const char *right,
						   unsigned long length)
{
	for (unsigned long at = 8; at < length; at += 8)
		if (sp_eight_at(left + at - 8) != sp_eight_at(right + at - 8))
			return false;
	return true;
}

/* As memmove(), whose call alone costs more than moving a name. */
static sp_always_inline void sp_move_bytes(char *to, const char *from, unsigned long length)
{
	if (length < 4) {
		if (length) {
			char first = from[0], middle = from[length / 2], last = from[length - 1];

			to[0] = first;
			to[length / 2] = middle;
			to[length - 1] = last;
		}
	} else if (length < 8) {
		u32 first = sp_four_at(from), last = sp_four_at(from + length - 4);

		__builtin_memcpy(to, &first, 4);
		__builtin_memcpy(to + length - 4, &last, 4);
	} else if (length <= 16) {
		u64 first = sp_eight_at(from), last = sp_eight_at(from + length - 8);

		__builtin_memcpy(to, &first, 8);
		__builtin_memcpy(to + length - 8, &last, 8);
	} else {
		__builtin_memmove(to, from, length);
	}
}

#endif
