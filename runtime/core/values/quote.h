/* Making text printable, with the escapes of C. */
#ifndef SP_QUOTE_H
#define SP_QUOTE_H

#include "core/context.h"

/*
 * The result has at most `limit` characters, or as many as fit if that is not positive. It never
 * ends within an escape. One in quotes that was cut short ends with three dots after them.
 */
void sp_printable(struct sp_context *c, struct sp_buffer *result, struct sp_str text, s64 limit,
		  s64 in_quotes);

/* Whether Unicode has such a code point, other than as half of a pair in UTF-16. */
static inline bool sp_is_character(u32 code)
{
	return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff);
}

/* sp_printable() in steps, for text that arrives a character at a time. */
struct sp_quoter {
	struct sp_buffer *result;
	u32 limit;		/* on the length before the closing quote */
	u32 length_if_cut;	/* which leaves room for the dots */
	bool in_quotes;
	bool is_cut;
};

struct sp_quoter sp_start_quoting(struct sp_buffer *result, s64 limit, bool in_quotes);
/* The same, after what `result` already holds. */
struct sp_quoter sp_continue_with_quotes(struct sp_buffer *result);
/* Returns how many bytes it took, at most 4. It looks at no byte after a NUL. */
u32 sp_quote_character(struct sp_quoter *quoter, const u8 *text);
void sp_finish_quoting(struct sp_quoter *quoter);

#endif
