#include "core/embedded_calls.h"
#include "core/handler.h"
#include "core/values/text_sink.h"

#define MAX_CONVERSION 24

struct record_sink {
	struct sp_sink sink;
	struct sp_context *c;
};

static bool is_one_of(char character, const char *set)
{
	while (*set && *set != character)
		set++;
	return *set;
}

static s64 next_integer(__builtin_va_list *arguments, u32 size, bool is_signed)
{
	s64 value;

	if (size == sizeof(s64))
		return __builtin_va_arg(*arguments, long long);
	value = __builtin_va_arg(*arguments, int);
	return is_signed ? value : (s64)(u32)value;
}

/* Formats the conversion at `format`, and returns what follows it. */
static const char *convert(struct sp_sink *sink, const char *format, __builtin_va_list *arguments)
{
	char conversion[MAX_CONVERSION] = "%";
	union sp_value values[3], *value = values;
	u32 length = 1, size = sizeof(int);

	for (format++; is_one_of(*format, "-+ #0123456789.*"); format++) {
		if (length == MAX_CONVERSION - 2 || (*format == '*' && value == values + 2))
			return format;
		conversion[length++] = *format;
		if (*format == '*')
			value++->number = __builtin_va_arg(*arguments, int);
	}
	for (; is_one_of(*format, "hlLztj"); format++)
		if (*format != 'h')
			size = is_one_of(*format, "Lj") || format[-1] == 'l' ? sizeof(s64) : sizeof(long);

	if (*format == 's')
		value->string = sp_c_string(__builtin_va_arg(*arguments, const char *) ?: "<NULL>");
	else if (*format == 'p')
		value->number = next_integer(arguments, sizeof(long), false);
	else if (is_one_of(*format, "cdiouxX"))
		value->number = next_integer(arguments, size, is_one_of(*format, "di"));
	else if (*format != '%')
		return format;
	conversion[length] = *format == 'i' ? 'd' : *format;
	sp_format(sink, conversion, values);
	return format + 1;
}

static void format_c(struct sp_sink *sink, const char *format, __builtin_va_list *arguments)
{
	while (*format) {
		u32 plain = 0;

		while (format[plain] && format[plain] != '%')
			plain++;
		if (plain)
			sink->write(sink, format, plain);
		format = plain ? format + plain : convert(sink, format, arguments);
	}
}

#define FORMAT_ARGUMENTS(sink, format) do {		\
	__builtin_va_list arguments;			\
							\
	__builtin_va_start(arguments, format);		\
	format_c(sink, format, &arguments);		\
	__builtin_va_end(arguments);			\
} while (0)

static bool write_record(struct sp_sink *sink, const char *text, u32 length)
{
	for (u32 part; length; text += part, length -= part) {
		part = length < SP_BLOB_SIZE ? length : SP_BLOB_SIZE;
		sp_record(((struct record_sink *)sink)->c, SP_RECORD_TEXT, "s",
			  SP_VALUES({ .string = { text, part } }));
	}
	return true;
}

void sp_embedded_print(struct sp_context *c, u32 record_kind, const char *format, ...)
{
	struct sp_text_sink message = sp_text_sink(c->message->text, sp_message_size());
	struct record_sink records = { { write_record }, c };

	FORMAT_ARGUMENTS(record_kind == SP_RECORD_TEXT ? &records.sink : &message.sink, format);
	if (record_kind != SP_RECORD_TEXT)
		sp_warn(c, (struct sp_str){ message.text, sp_terminate(&message) });
}

void sp_embedded_error(struct sp_context *c, const char *format, ...)
{
	struct sp_text_sink message = sp_text_sink(c->message->text, sp_message_size());

	FORMAT_ARGUMENTS(&message.sink, format);
	c->message->length = sp_terminate(&message);
	c->failure = SP_CATCHABLE;
}

int sp_embedded_snprintf(char *text, unsigned long size, const char *format, ...)
{
	struct sp_text_sink out = sp_text_sink(text, size);

	FORMAT_ARGUMENTS(&out.sink, format);
	sp_terminate(&out);
	return out.length;
}

unsigned long sp_strlcpy(char *destination, const char *source, unsigned long size)
{
	return sp_embedded_snprintf(destination, size, "%s", source);
}

unsigned long sp_strlcat(char *destination, const char *source, unsigned long size)
{
	unsigned long used = __builtin_strlen(destination);

	return used + sp_strlcpy(destination + used, source, size > used ? size - used : 0);
}
