#include "core/values/text.h"

static struct sp_str slice(struct sp_str string, u32 start, u32 end)
{
	return (struct sp_str){ string.text + start, end - start };
}

s64 sp_character_at(struct sp_context *c, struct sp_str string, s64 position)
{
	if ((u64)position < string.length)
		return (s8)string.text[position];
	sp_fail(c, "Position out of bounds");
	return 0;
}

void sp_substring(sp_unused struct sp_context *c, struct sp_buffer *part, struct sp_str string,
		  s64 start, s64 length)
{
	if ((u64)start >= string.length || length <= 0) {
		sp_truncate(part, 0);
		return;
	}
	if ((u64)length > string.length - (u64)start)
		length = string.length - start;
	sp_assign(part, slice(string, start, start + length));
}

s64 sp_find(sp_unused struct sp_context *c, struct sp_str string, struct sp_str part)
{
	for (u32 start = 0; start + part.length <= string.length; start++) {
		u32 same = 0;

		while (same < part.length && string.text[start + same] == part.text[same])
			same++;
		if (same == part.length)
			return start;
	}
	return -1;
}

void sp_replace(struct sp_context *c, struct sp_buffer *result, struct sp_str string,
		struct sp_str old, struct sp_str new)
{
	s64 found;

	sp_truncate(result, 0);
	while (old.length && (found = sp_find(c, string, old)) >= 0) {
		sp_append(result, slice(string, 0, found));
		sp_append(result, new);
		string = slice(string, found + old.length, string.length);
	}
	sp_append(result, string);
}

#define MAX_BASE 36

static u32 digit_value(char digit)
{
	char lower = digit | 0x20;

	if (digit >= '0' && digit <= '9')
		return digit - '0';
	return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : MAX_BASE;
}

s64 sp_parse_integer(sp_unused struct sp_context *c, struct sp_str string, s64 base)
{
	bool negative = *string.text == '-';
	const char *next = string.text + negative;
	u64 value = 0;

	if (base < 0 || base > MAX_BASE)
		return 0;
	if ((!base || base == 16) && next[0] == '0' && (next[1] | 0x20) == 'x') {
		base = 16;
		next += 2;
	} else if (!base) {
		base = *next == '0' ? 8 : 10;
	}
	for (; digit_value(*next) < base; next++)
		value = value * base + digit_value(*next);
	return negative ? -value : value;
}

static bool is_among(char character, struct sp_str set)
{
	for (u32 i = 0; i < set.length; i++)
		if (set.text[i] == character)
			return true;
	return false;
}

void sp_next_token(struct sp_context *c, struct sp_buffer *token, struct sp_str input,
		   struct sp_str delimiters)
{
	u32 start, end;

	if (input.length) {
		sp_assign(c->tokens, input);
		c->token_offset = 0;
	}
	input = sp_view(c->tokens);
	start = c->token_offset;
	while (start < input.length && is_among(input.text[start], delimiters))
		start++;
	end = start;
	while (end < input.length && !is_among(input.text[end], delimiters))
		end++;
	sp_assign(token, slice(input, start, end));
	c->token_offset = end + (end < input.length);
}
