#include "core/values/quote.h"

#include "core/values/buffer.h"
#include "core/values/format.h"

#define CUT_ENDING "\"..."
#define SHORTEST_CUT (sizeof("\"" CUT_ENDING) - 1)

struct sp_quoter sp_start_quoting(struct sp_buffer *result, s64 limit, bool in_quotes)
{
	if (limit <= 0 || limit >= sp_script.max_string)
		limit = sp_script.max_string - 1;
	if (in_quotes && (u64)limit < SHORTEST_CUT)
		limit = SHORTEST_CUT;
	sp_assign(result, (struct sp_str){ "\"", in_quotes });
	return (struct sp_quoter){ result, limit - in_quotes, result->length, in_quotes, false };
}

struct sp_quoter sp_continue_with_quotes(struct sp_buffer *result)
{
	sp_append(result, SP_LITERAL("\""));
	return (struct sp_quoter){ result, sp_script.max_string - 2, result->length, true, false };
}

static void add_escape(struct sp_quoter *quoter, const char *escape, u32 length)
{
	if (quoter->result->length + length > quoter->limit) {
		quoter->is_cut = true;
		return;
	}
	sp_append(quoter->result, (struct sp_str){ escape, length });
	if (quoter->result->length + sizeof("...") - 1 <= quoter->limit)
		quoter->length_if_cut = quoter->result->length;
}

void sp_finish_quoting(struct sp_quoter *quoter)
{
	if (!quoter->in_quotes)
		return;
	if (quoter->is_cut)
		sp_truncate(quoter->result, quoter->length_if_cut);
	sp_append(quoter->result, quoter->is_cut ? SP_LITERAL(CUT_ENDING) : SP_LITERAL("\""));
}

/* The length of the UTF-8 sequence at `text`, or 1 if there is no valid one of several bytes. */
static u32 decode(const u8 *text, u32 *code)
{
	static const u32 lowest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	u32 length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

	if (*text < 0xc0 || *text >= 0xf8)
		return 1;
	*code = *text & 0x7f >> length;
	for (u32 i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 1;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	return *code >= lowest[length] && sp_is_character(*code) ? length : 1;
}

static u32 escape_code_point(u32 code, char *escape)
{
	u32 digits = code > 0xffff ? 8 : 4;

	escape[0] = '\\';
	escape[1] = digits == 8 ? 'U' : 'u';
	for (u32 i = digits; i; i--, code >>= 4)
		escape[1 + i] = "0123456789ABCDEF"[code & 15];
	return 2 + digits;
}

u32 sp_quote_character(struct sp_quoter *quoter, const u8 *text)
{
	char escape[sizeof("\\U0010FFFF")];
	u32 code = 0, taken = decode(text, &code);

	if (taken > 1)
		add_escape(quoter, escape, escape_code_point(code, escape));
	else if (*text)
		add_escape(quoter, escape, sp_escape(*text, '"', escape));
	else
		add_escape(quoter, "\\0", 2);
	return taken;
}

void sp_printable(sp_unused struct sp_context *c, struct sp_buffer *result, struct sp_str text,
		  s64 limit, s64 in_quotes)
{
	struct sp_quoter quoter = sp_start_quoting(result, limit, in_quotes);
	const u8 *next = (const u8 *)text.text;

	while (*next && !quoter.is_cut)
		next += sp_quote_character(&quoter, next);
	sp_finish_quoting(&quoter);
}
