/* The string tapset's primitives that need no loop. */
#ifndef SP_BPF_TEXT_H
#define SP_BPF_TEXT_H

#include "bpf/handler.h"

sp_inline s64 sp_character_at(struct sp_scratch *c, struct sp_string string, u64 position)
{
	if (position < sp_length(c, string))
		return (s8)sp_byte(c, string.at, position);
	sp_fail(c, SP_BAD_POSITION, 0);
	return 0;
}

/* The part from `start` on, which lies within the string. */
sp_inline void sp_assign_part(struct sp_scratch *c, u64 to, u64 from, u64 start, u64 length)
{
	sp_copy(sp_text(c, to)->text, sp_at(c, from + sizeof(struct sp_bpf_text) + start),
		sp_length_in_range(length));
	sp_truncate(c, to, length);
}

sp_inline void sp_substring(struct sp_scratch *c, u64 to, struct sp_string string, u64 start,
			    s64 length)
{
	u64 whole = sp_length(c, string), rest = (whole - start) & sp_below_mask(start, whole);

	sp_assign_part(c, to, string.at, start, sp_least(sp_not_negative(length), rest));
}

sp_inline void sp_zone_name(struct sp_scratch *c, u64 to)
{
	sp_assign_c_string(c, to, (const void *)sp_word(c, SP_WORD_ZONE_NAME), sizeof(s64));
}

#endif
