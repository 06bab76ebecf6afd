#include "core/values/format.h"

#include "core/values/arithmetic.h"
#include "core/values/buffer.h"
#include "core/maps/histogram.h"

#define UNSET (-1)

/* The runner draws what is printed, so a module has that code only if it makes a string of a chart. */
#ifdef __KERNEL__
#define sp_draw_histogram sp_script.draw_histogram
#endif

struct conversion {
	int width;
	int precision;
	char flag;	/* one of "-+ #0", or NUL */
	char letter;
};

static bool put(struct sp_sink *sink, const char *text, u32 length)
{
	return !length || sink->write(sink, text, length);
}

bool sp_repeat(struct sp_sink *sink, char character, int count)
{
	char run[16];

	if (count <= 0)
		return true;
	__builtin_memset(run, character, sizeof(run));
	for (; count > 0; count -= sizeof(run))
		if (!put(sink, run, count < (int)sizeof(run) ? count : (int)sizeof(run)))
			return false;
	return true;
}

static bool pad_before(struct sp_sink *sink, const struct conversion *how, int length)
{
	return how->flag == '-' || sp_repeat(sink, ' ', how->width - length);
}

static bool pad_after(struct sp_sink *sink, const struct conversion *how, int length)
{
	return how->flag != '-' || sp_repeat(sink, ' ', how->width - length);
}

static bool put_field(struct sp_sink *sink, const struct conversion *how, const char *text,
		      u32 length)
{
	return pad_before(sink, how, length) && put(sink, text, length) &&
	       pad_after(sink, how, length);
}

/* These write backwards from `end`, and return the first digit. */
static char *decimal_digits_of(u64 value, char *end)
{
	do {
		u64 rest = sp_unsigned_quotient(value, 10);

		*--end = '0' + (value - rest * 10);
		value = rest;
	} while (value);
	return end;
}

static char *digits_of(u64 value, char letter, char *end)
{
	const char *digits = letter == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
	int bits = letter == 'o' ? 3 : 4;

	if (letter == 'd' || letter == 'u')
		return decimal_digits_of(value, end);
	do {
		*--end = digits[value & ((1 << bits) - 1)];
		value >>= bits;
	} while (value);
	return end;
}

static bool put_decimal(struct sp_sink *sink, s64 value)
{
	char room[20], *end = room + sizeof(room);
	char *digits = decimal_digits_of(sp_magnitude(value), end);

	if (value < 0)
		*--digits = '-';
	return sink->write(sink, digits, end - digits);
}

/* Unlike in C, zero has a digit and a prefix too, and a precision does not cancel the 0 flag. */
static bool put_integer(struct sp_sink *sink, const struct conversion *how, s64 value)
{
	char room[22], prefix[2], *end = room + sizeof(room), *digits;
	int prefix_length = 0, zeros, length;

	if (how->letter == 'd') {
		if (value < 0 || how->flag == '+' || how->flag == ' ')
			prefix[prefix_length++] = value < 0 ? '-' : how->flag;
		value = sp_magnitude(value);
	} else if (how->letter == 'p' || (how->flag == '#' && how->letter != 'u')) {
		prefix[prefix_length++] = '0';
		if (how->letter != 'o')
			prefix[prefix_length++] = how->letter == 'X' ? 'X' : 'x';
	}
	digits = digits_of(value, how->letter, end);
	zeros = how->precision > end - digits ? how->precision - (end - digits) : 0;
	length = prefix_length + zeros + (end - digits);
	if (how->flag == '0' && length < how->width) {
		zeros += how->width - length;
		length = how->width;
	}
	return pad_before(sink, how, length) && put(sink, prefix, prefix_length) &&
	       sp_repeat(sink, '0', zeros) && put(sink, digits, end - digits) &&
	       pad_after(sink, how, length);
}

u32 sp_escape(u8 character, char quote, char escaped[SP_ESCAPE_SIZE])
{
	escaped[0] = '\\';
	if (character >= '\a' && character <= '\r') {
		escaped[1] = "abtnvfr"[character - '\a'];
		return 2;
	}
	if (character < ' ' || character > '~') {
		escaped[1] = '0' + (character >> 6);
		escaped[2] = '0' + (character >> 3 & 7);
		escaped[3] = '0' + (character & 7);
		return 4;
	}
	if (character == '\\' || character == quote) {
		escaped[1] = character;
		return 2;
	}
	escaped[0] = character;
	return 1;
}

static bool put_character(struct sp_sink *sink, const struct conversion *how, u8 character)
{
	char text[SP_ESCAPE_SIZE] = { character };

	return put_field(sink, how, text, how->flag == '#' ? sp_escape(character, '\'', text) : 1);
}

/* For text, the 0 flag asks for a NUL after the field. */
static bool put_text(struct sp_sink *sink, const struct conversion *how, struct sp_str text)
{
	if (how->precision != UNSET && text.length > (u32)how->precision)
		text.length = how->precision;
	return put_field(sink, how, text.text, text.length) && put(sink, "", how->flag == '0');
}

static bool put_hex_dump(struct sp_sink *sink, const struct conversion *how, struct sp_str bytes)
{
	u32 i;

	if (!pad_before(sink, how, 2 * bytes.length))
		return false;
	for (i = 0; i < bytes.length; i++) {
		char pair[2] = { '0' };

		digits_of((u8)bytes.text[i], 'x', pair + 2);
		if (!put(sink, pair, 2))
			return false;
	}
	return pad_after(sink, how, 2 * bytes.length) && put(sink, "", how->flag == '0');
}

/* The size is the precision, else the width. A wider field is filled with NULs. */
static bool put_binary(struct sp_sink *sink, const struct conversion *how, s64 value)
{
	int size = how->precision != UNSET ? how->precision : how->width;
	const char *bytes = (const char *)&value;

	if (size != 1 && size != 2 && size != 4)
		size = 8;
	if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
		bytes += sizeof(value) - size;
	return (how->flag == '-' || sp_repeat(sink, '\0', how->width - size)) &&
	       put(sink, bytes, size) &&
	       (how->flag != '-' || sp_repeat(sink, '\0', how->width - size));
}

static bool convert(struct sp_sink *sink, const struct conversion *how, const union sp_value *value)
{
	switch (how->letter) {
	case 's':
	case 'm':
		return put_text(sink, how, value->string);
	case 'M':
		return put_hex_dump(sink, how, value->string);
	case 'H':
		return sp_draw_histogram(sink, value->string);
	case 'c':
		return put_character(sink, how, value->number);
	case 'b':
		return put_binary(sink, how, value->number);
	default:
		return put_integer(sink, how, value->number);
	}
}

static bool is_flag(char character)
{
	return character == '-' || character == '+' || character == ' ' || character == '#' ||
	       character == '0';
}

static int read_size(const char **format, const union sp_value **values)
{
	s64 size = 0;

	if (**format == '*') {
		++*format;
		size = (*values)++->number;
		return size < 0 ? 0 : size > SP_MAX_FIELD ? SP_MAX_FIELD : size;
	}
	if (**format < '0' || **format > '9')
		return UNSET;
	while (**format >= '0' && **format <= '9')
		size = size * 10 + (*(*format)++ - '0');
	return size;
}

static struct conversion read_conversion(const char **format, const union sp_value **values)
{
	struct conversion how = { .precision = UNSET };

	if (is_flag(**format))
		how.flag = *(*format)++;
	how.width = read_size(format, values);
	if (**format == '.') {
		++*format;
		how.precision = read_size(format, values);
	}
	how.letter = *(*format)++;
	return how;
}

bool sp_format(struct sp_sink *sink, const char *format, const union sp_value *values)
{
	bool goes_on = true;

	while (goes_on && *format) {
		if (format[0] != '%' || format[1] == '%') {
			const char *literal = format += format[0] == '%';

			do
				format++;
			while (*format && *format != '%');
			goes_on = sink->write(sink, literal, format - literal);
		} else if (format[1] == 'd') {
			/* Most conversions are this or the next, which need no thought of fields. */
			goes_on = put_decimal(sink, values++->number);
			format += 2;
		} else if (format[1] == 's') {
			goes_on = put(sink, values->string.text, values->string.length);
			values++;
			format += 2;
		} else {
			struct conversion how;

			format++;
			how = read_conversion(&format, &values);
			goes_on = convert(sink, &how, values++);
		}
	}
	return goes_on;
}

struct buffer_sink {
	struct sp_sink sink;
	struct sp_buffer *buffer;
};

static bool write_to_buffer(struct sp_sink *sink, const char *text, u32 length)
{
	struct sp_buffer *buffer = ((struct buffer_sink *)sink)->buffer;
	u32 room = sp_script.max_string - 1 - buffer->length, taken;

	for (taken = 0; taken < length && taken < room && text[taken]; taken++)
		buffer->text[buffer->length + taken] = text[taken];
	sp_truncate(buffer, buffer->length + taken);
	return taken == length;
}

void sp_append_format(struct sp_buffer *buffer, const char *format, const union sp_value *values)
{
	struct buffer_sink to = { { write_to_buffer }, buffer };

	sp_format(&to.sink, format, values);
}
