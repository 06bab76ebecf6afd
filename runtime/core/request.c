#include "core/handler.h"
#include "core/request.h"
#include "core/values/utf8.h"

void sp_value(struct sp_context *c, struct sp_buffer *result)
{
	const struct sp_request_text *value = c->value;
	u32 length = 0;

	while (length < value->length && length < sp_script.max_string && value->text[length])
		length++;
	sp_assign(result, (struct sp_str){ value->text, length });
}

static u32 room_for(struct sp_request_text *value, u32 wanted)
{
	if (wanted > value->size - value->length && value->enlarge)
		value->enlarge(value, wanted);
	return value->size - value->length;
}

void sp_append_value(struct sp_context *c, struct sp_str text)
{
	struct sp_request_text *value = c->value;
	u32 room = room_for(value, text.length);

	if (text.length > room && !value->is_cut) {
		value->is_cut = true;
		sp_warn(c, SP_LITERAL("$value did not fit and was cut short; "
				      "make room with .maxsize(BYTES) after .read"));
	}
	if (text.length < room)
		room = text.length;
	__builtin_memcpy(value->text + value->length, text.text, room);
	value->length += room;
}

void sp_set_value(struct sp_context *c, struct sp_str text)
{
	c->value->length = 0;
	sp_append_value(c, text);
}

static char hex_digit(u8 number)
{
	return "0123456789abcdef"[number & 15];
}

/* One that does not fit is not cut in two: spaces fill the room that is left. */
static void append_character(struct sp_context *c, struct sp_str character)
{
	if (character.length > room_for(c->value, character.length))
		character.text = "    ";
	sp_append_value(c, character);
}

/*
 * Both formats must be UTF-8, and a task's name may be cut in the middle of a character. For
 * Prometheus such a byte is spelt out, since labels that became equal would spoil the scrape too.
 */
static void append_stray_byte(struct sp_context *c, u8 byte, bool is_json)
{
	char spelt[] = { '\\', '\\', 'x', hex_digit(byte >> 4), hex_digit(byte) };

	sp_append_value(c, is_json ? SP_LITERAL("\\ufffd") : (struct sp_str){ spelt, sizeof(spelt) });
}

static void append_escaped(struct sp_context *c, u8 byte, bool is_json)
{
	char code[] = { '\\', 'u', '0', '0', hex_digit(byte >> 4), hex_digit(byte) };

	if (byte == '"' || byte == '\\')
		sp_append_value(c, SP_LITERAL("\\"));
	if (byte == '\n')
		sp_append_value(c, SP_LITERAL("\\n"));
	else if (byte < ' ' && is_json)
		sp_append_value(c, (struct sp_str){ code, sizeof(code) });
	else
		sp_append_value(c, (struct sp_str){ (const char *)&byte, 1 });
}

static void append_characters(struct sp_context *c, struct sp_str text, bool escapes, bool is_json)
{
	u32 size;

	for (u32 at = 0; at < text.length && text.text[at]; at += size ?: 1) {
		const char *next = text.text + at;

		size = sp_character_size((const u8 *)next, text.length - at);
		if (!size)
			append_stray_byte(c, *next, is_json);
		else if (size == 1 && escapes)
			append_escaped(c, *next, is_json);
		else
			append_character(c, (struct sp_str){ next, size });
	}
}

void sp_append_utf8_value(struct sp_context *c, struct sp_str text)
{
	append_characters(c, text, false, false);
}

void sp_append_quoted_value(struct sp_context *c, struct sp_str text, s64 is_json)
{
	sp_append_value(c, SP_LITERAL("\""));
	append_characters(c, text, true, is_json);
	sp_append_value(c, SP_LITERAL("\""));
}
