/* strtol(), as in core/values/text.c. */
#ifndef SP_BPF_PARSE_H
#define SP_BPF_PARSE_H

#include "bpf/handler.h"

#define SP_MAX_BASE 36

struct sp_parsing {
	u64 string;
	u64 next;
	u64 base;
	u64 value;
};

sp_inline bool sp_take_digit(struct sp_scratch *c)
{
	volatile struct sp_parsing *work = SP_WORK(struct sp_parsing);
	u64 byte = sp_byte(c, work->string, work->next++), letter = (byte | 0x20) - 'a';
	u64 digit = byte - '0' < 10 ? byte - '0' : letter < 26 ? letter + 10 : SP_MAX_BASE;

	if (digit >= work->base)
		return true;
	work->value = work->value * work->base + digit;
	return false;
}

SP_STEPS(sp_take_digit, 64)

sp_inline s64 sp_parse_any(struct sp_scratch *c, u64 string, u64 base)
{
	volatile struct sp_parsing *work = SP_WORK(struct sp_parsing);
	u64 next = sp_byte(c, string, 0) == '-';
	bool has_zero = sp_byte(c, string, next) == '0';

	if (base > SP_MAX_BASE)
		return 0;
	if ((!base || base == 16) && has_zero && (sp_byte(c, string, next + 1) | 0x20) == 'x') {
		base = 16;
		next += 2;
	}
	work->string = string;
	work->next = next;
	work->base = base ?: has_zero ? 8 : 10;
	work->value = 0;
	sp_take_digit_repeatedly(c);
	return sp_byte(c, work->string, 0) == '-' ? -work->value : work->value;
}

SP_SUBPROGRAM(sp_parse_any, a, b)

#define sp_parse_integer(c, string, base) SP_CALL(sp_parse_any, (string).at, base)

#endif
