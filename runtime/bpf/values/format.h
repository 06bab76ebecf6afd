/* The conversions of sprintf, as core/values/format.c does them. The translator takes the format apart. */
#ifndef SP_BPF_FORMAT_H
#define SP_BPF_FORMAT_H

#include "bpf/handler.h"

#define SP_MAX_FIELD 8192
#define SP_NO_PRECISION 0xffff

/* A conversion, in one argument. */
#define SP_HOW(letter, flag, width, precision) \
	((u64)(letter) | (u64)(flag) << 8 | (u64)(width) << 16 | (u64)(precision) << 32)
#define sp_letter(how) ((how) & 0xff)
#define sp_flag(how) ((how) >> 8 & 0xff)
#define sp_width(how) ((s64)((how) >> 16 & 0xffff))
#define sp_precision(how) ((s64)((how) >> 32))

#define SP_MOST_DIGITS 22

/* The value of a `*`. */
sp_inline u64 sp_field_size(s64 size)
{
	return sp_least(sp_not_negative(size), SP_MAX_FIELD);
}

sp_inline s64 sp_add_bytes(struct sp_scratch *c, u64 to, u64 from, s64 count)
{
	return sp_append_bytes(c, to, from, sp_not_negative(count));
}

SP_SUBPROGRAM(sp_add_bytes, a, b, d)

sp_inline void sp_pad(struct sp_scratch *c, u64 to, bool is_due, u64 filling, s64 count)
{
	if (is_due && count > 0)
		SP_CALL(sp_add_bytes, to, filling, count);
}

sp_inline s64 sp_put_field(struct sp_scratch *c, u64 to, u64 from, s64 length, u64 how)
{
	if (sp_width(how))
		sp_pad(c, to, sp_flag(how) != '-', SP_SPACES_AT, sp_width(how) - length);
	sp_append_bytes(c, to, from, length);
	if (sp_width(how))
		sp_pad(c, to, sp_flag(how) == '-', SP_SPACES_AT, sp_width(how) - length);
	return 0;
}

SP_SUBPROGRAM(sp_put_field, a, b, d, e)

sp_inline void sp_put_text(struct sp_scratch *c, u64 to, struct sp_string text, u64 how)
{
	SP_CALL(sp_put_field, to, text.at + 8, sp_least(sp_length(c, text), sp_precision(how)), how);
}

sp_inline u64 sp_hex_digit(u64 value, u64 ten)
{
	return '0' + value + (sp_sign_mask(9 - value) & (ten - '9' - 1));
}

/* Writes them so that they end at SP_MOST_DIGITS in c->work, and returns how many there are. */
sp_inline s64 sp_write_digits(struct sp_scratch *c, u64 value, u64 letter)
{
	volatile u8 *digits = (u8 *)c->work;
	u64 bits = letter == 'o' ? 3 : 4;

	c->word = 0;
	if (letter == 'd' || letter == 'u') {
		sp_unrolled for (int i = 1; i <= 20; i++) {
			u64 rest = SP_HAS_FULL_JIT || SP_HAS_INTERPRETER ? value / 10 :
				   sp_high_product(value, 0xcccccccccccccccdULL) >> 3;

			digits[SP_MOST_DIGITS - i] = '0' + value - rest * 10;
			*(volatile u64 *)&c->word = i;
			if (!(value = rest))
				break;
		}
	} else {
		sp_unrolled for (int i = 1; i <= SP_MOST_DIGITS; i++) {
			digits[SP_MOST_DIGITS - i] =
				sp_hex_digit(value & ((1 << bits) - 1), letter == 'X' ? 'A' : 'a');
			*(volatile u64 *)&c->word = i;
			if (!(value >>= bits))
				break;
		}
	}
	return *(volatile u64 *)&c->word;
}

SP_SUBPROGRAM(sp_write_digits, a, b)

/* Writes the sign or the base after the digits in c->work, and returns its length. */
sp_inline s64 sp_write_prefix(struct sp_scratch *c, s64 value, u64 letter, u64 flag)
{
	volatile u8 *prefix = (u8 *)c->work + SP_MOST_DIGITS;

	if (letter == 'd') {
		prefix[0] = flag ^ ((flag ^ '-') & sp_sign_mask(value));
		return flag == '+' || flag == ' ' ? 1 : (u64)value >> 63;
	}
	if (letter != 'p' && (flag != '#' || letter == 'u'))
		return 0;
	prefix[0] = '0';
	prefix[1] = letter == 'X' ? 'X' : 'x';
	return letter == 'o' ? 1 : 2;
}

sp_inline s64 sp_put_integer(struct sp_scratch *c, u64 to, s64 value, u64 how)
{
	u64 letter = sp_letter(how), flag = sp_flag(how);
	s64 digits = SP_CALL(sp_write_digits, letter == 'd' ? sp_magnitude(value) : value, letter);
	s64 prefix = sp_write_prefix(c, value, letter, flag), zeros = 0, spaces = 0;

	if (sp_precision(how) != SP_NO_PRECISION)
		zeros = sp_not_negative(sp_precision(how) - digits);
	if (sp_width(how))
		spaces = sp_not_negative(sp_width(how) - prefix - zeros - digits);
	sp_pad(c, to, flag != '-' && flag != '0', SP_SPACES_AT, spaces);
	sp_pad(c, to, true, SP_WORK_AT + SP_MOST_DIGITS, prefix);
	sp_pad(c, to, true, SP_NOUGHTS_AT, zeros + (flag == '0' ? spaces : 0));
	SP_CALL(sp_add_bytes, to, SP_WORK_AT + SP_MOST_DIGITS - digits, digits);
	sp_pad(c, to, flag == '-', SP_SPACES_AT, spaces);
	return 0;
}

SP_SUBPROGRAM(sp_put_integer, a, b, d)

/* Writes a byte as C would between `quote`s, and returns the length. */
sp_inline u64 sp_escape(volatile u8 *escaped, u64 byte, u64 quote)
{
	/* The letters of \a to \r. */
	const u64 letters = 0x7266766e746261ULL;

	escaped[0] = '\\';
	if (byte >= '\a' && byte <= '\r') {
		escaped[1] = letters >> 8 * (byte - '\a');
		return 2;
	}
	if (byte < ' ' || byte > '~') {
		escaped[1] = '0' + (byte >> 6);
		escaped[2] = '0' + (byte >> 3 & 7);
		escaped[3] = '0' + (byte & 7);
		return 4;
	}
	escaped[1] = byte;
	if (byte == '\\' || byte == quote)
		return 2;
	escaped[0] = byte;
	return 1;
}

/* These return false after a NUL, which ends the string. */

sp_inline bool sp_put_character(struct sp_scratch *c, u64 to, s64 value, u64 how)
{
	u64 byte = value & 0xff, length = 1;

	if (sp_flag(how) == '#') {
		length = sp_escape((u8 *)c->work, byte, '\'');
	} else if (byte) {
		c->work[0] = byte;
	} else {
		sp_pad(c, to, sp_flag(how) != '-', SP_SPACES_AT, sp_width(how) - 1);
		return false;
	}
	SP_CALL(sp_put_field, to, SP_WORK_AT, length, how);
	return true;
}

sp_inline bool sp_put_binary(struct sp_scratch *c, u64 to, s64 value, u64 how)
{
	s64 size = sp_precision(how) != SP_NO_PRECISION ? sp_precision(how) : sp_width(how), length;

	if (size != 1 && size != 2 && size != 4)
		size = 8;
	if (sp_width(how) > size && sp_flag(how) != '-')
		return false;
	c->work[0] = value;
	c->work[1] = 0;
	length = (s64)bpf_probe_read_kernel_str(c->work + 2, 16, (u64)c->work) - 1;
	SP_CALL(sp_add_bytes, to, SP_WORK_AT, sp_least(length, size));
	return length >= size && sp_width(how) <= size;
}

/* How an error's message is made from its number. The texts are among the literals. */
struct sp_explanation {
	u32 before;
	u32 after;
	u64 letter;	/* 0 if it has no number */
};

/* The message of the error that has just been caught. */
sp_inline s64 sp_explain(struct sp_scratch *c, u64 to, u64 explanations)
{
	struct sp_bpf_fault *fault = sp_fault(c);
	struct sp_explanation *how = sp_at(c, explanations + fault->reason * sizeof(*how));

	if (fault->reason == SP_OWN_MESSAGE) {
		sp_assign(c, to, SP_ANY_STRING(SP_MESSAGE_AT));
		return 0;
	}
	sp_assign(c, to, SP_ANY_STRING(SP_LITERALS_AT + how->before));
	if (how->letter == 'd')
		sp_put_integer(c, to, fault->number, SP_HOW('d', 0, 0, SP_NO_PRECISION));
	else if (how->letter)
		sp_put_integer(c, to, fault->number, SP_HOW('p', 0, 0, SP_NO_PRECISION));
	sp_append(c, to, SP_ANY_STRING(SP_LITERALS_AT + how->after));
	return 0;
}

SP_SUBPROGRAM(sp_explain, a, b)

#endif
