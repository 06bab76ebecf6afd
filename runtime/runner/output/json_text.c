#include "core/context.h"
#include "core/values/utf8.h"
#include "runner/output/destination.h"
#include "runner/output/json_text.h"

bool is_utf8(struct sp_str bytes)
{
	size_t size = 1;

	for (size_t at = 0; size && at < bytes.length; at += size)
		size = sp_character_size((const u8 *)bytes.text + at, bytes.length - at);
	return size;
}

static void put_escaped(u8 byte)
{
	const union sp_value code = SP_NUMBER(byte < 0x80 ? byte : 0xfffd);

	if (byte == '\n')
		put_text("\\n");
	else
		sp_format(&destination, byte == '"' || byte == '\\' ? "\\%c" : "\\u%04x", &code);
}

void put_json_string(struct sp_str bytes)
{
	const u8 *at = (const u8 *)bytes.text, *end = at + bytes.length, *plain = at;

	put_text("\"");
	while (at < end) {
		size_t size = sp_character_size(at, end - at);

		if (size && *at >= ' ' && *at != '"' && *at != '\\') {
			at += size;
			continue;
		}
		put_bytes(plain, at - plain);
		put_escaped(*at);
		plain = ++at;
	}
	put_bytes(plain, at - plain);
	put_text("\"");
}
