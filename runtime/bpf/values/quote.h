/* Making text printable, as core/values/quote.c does. */
#ifndef SP_BPF_QUOTE_H
#define SP_BPF_QUOTE_H

#include "bpf/values/format.h"
#include "bpf/values/memory.h"

#define SP_SHORTEST_CUT 5	/* ""... */

struct sp_quoting {
	u8 escape[16];
	u64 result;
	u64 source;
	u64 next;
	u64 limit;		/* on the length before the closing quote */
	u64 length_if_cut;	/* which leaves room for the dots */
	u64 is_cut;
};

/* The length of the UTF-8 sequence at `text`, or 1 if there is no valid one of several bytes. */
sp_inline u64 sp_decode(const u8 *text, u64 *code)
{
	u64 length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
	u64 lowest = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000, marks = 0;

	if (*text < 0xc0 || *text >= 0xf8)
		return 1;
	*code = *text & 0x7f >> length;
	sp_unrolled for (u64 i = 1; i < 4; i++) {
		*code = *code << 6 | (text[i] & 0x3f);
		marks = marks << 2 | text[i] >> 6;
	}
	*code >>= 6 * (4 - length);
	/* Each byte that goes on with a character starts with the bits 10. */
	if ((marks ^ 0x2a) >> 2 * (4 - length))
		return 1;
	return *code >= lowest && *code <= 0x10ffff && (*code & ~0x7ffULL) != 0xd800 ? length : 1;
}

sp_inline u64 sp_escape_code_point(volatile u8 *escape, u64 code)
{
	bool is_wide = code > 0xffff;

	escape[0] = '\\';
	escape[1] = is_wide ? 'U' : 'u';
	code <<= is_wide ? 0 : 16;
	sp_unrolled for (int i = 0; i < 8; i++)
		escape[2 + i] = sp_hex_digit(code >> (28 - 4 * i) & 15, 'A');
	return is_wide ? 10 : 6;
}

sp_inline bool sp_quote_character(struct sp_scratch *c)
{
	volatile struct sp_quoting *work = SP_WORK(struct sp_quoting);
	const u8 *text = sp_at(c, work->source + 8 + work->next);
	u64 code = 0, taken, length;

	if (work->next >= sp_text(c, work->source)->length)
		return true;
	taken = sp_decode(text, &code);
	work->next += taken;
	length = taken > 1 ? sp_escape_code_point(work->escape, code) :
			     sp_escape(work->escape, *text, '"');
	if (!*text)
		length = 2;	/* of \000, just \0 */
	if (sp_text(c, work->result)->length + length > work->limit)
		return work->is_cut = true;
	sp_append_bytes(c, work->result, SP_WORK_AT, length);
	if (sp_text(c, work->result)->length + sizeof("...") - 1 <= work->limit)
		work->length_if_cut = sp_text(c, work->result)->length;
	return false;
}

SP_STEPS(sp_quote_character, 65)

sp_inline s64 sp_quote(struct sp_scratch *c, u64 result, u64 source, s64 limit, u64 in_quotes)
{
	volatile struct sp_quoting *work = SP_WORK(struct sp_quoting);
	const u64 cut_ending = 0x2e2e2e22;	/* "... */

	if (limit <= 0 || limit >= SP_MAX_STRING)
		limit = SP_MAX_STRING - 1;
	if (in_quotes && limit < SP_SHORTEST_CUT)
		limit = SP_SHORTEST_CUT;
	work->result = result;
	work->source = source;
	work->next = work->is_cut = 0;
	work->limit = limit - in_quotes;
	work->length_if_cut = in_quotes;
	sp_text(c, result)->text[0] = '"';
	sp_truncate(c, result, in_quotes);
	sp_quote_character_repeatedly(c);
	if (!in_quotes)
		return 0;
	if (work->is_cut)
		sp_truncate(c, result, work->length_if_cut);
	c->work[0] = cut_ending;
	return sp_append_bytes(c, result, SP_WORK_AT, work->is_cut ? 4 : 1);
}

SP_SUBPROGRAM(sp_quote, a, b, d, e)

#define sp_printable(c, to, text, limit, in_quotes) \
	SP_CALL(sp_quote, to, (text).at, limit, (in_quotes) != 0)

sp_inline void sp_quoted_bytes(struct sp_scratch *c, u64 to, bool in_user_space, s64 address, s64 count,
			       s64 limit)
{
	/* No byte takes less than a character, so more would only be cut off. */
	u64 most = (u64)limit - 1 < SP_MAX_STRING - 1 - SP_SHORTEST_CUT ? limit + SP_SHORTEST_CUT :
									  SP_MAX_STRING - 1;

	sp_read_bytes(c, in_user_space, SP_QUOTED_AT, address, sp_least(sp_not_negative(count), most));
	if (!c->failure)
		SP_CALL(sp_quote, to, SP_QUOTED_AT, limit, true);
}

#endif
