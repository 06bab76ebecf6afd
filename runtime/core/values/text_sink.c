#include "core/values/text_sink.h"

static bool write_text(struct sp_sink *sink, const char *text, u32 length)
{
	struct sp_text_sink *out = (struct sp_text_sink *)sink;
	unsigned long room = out->length < out->size ? out->size - out->length - 1 : 0;

	if (room)
		__builtin_memcpy(out->text + out->length, text, length < room ? length : room);
	out->length += length;
	return true;
}

struct sp_text_sink sp_text_sink(char *text, unsigned long size)
{
	return (struct sp_text_sink){ { write_text }, text, size, 0 };
}

unsigned long sp_terminate(struct sp_text_sink *out)
{
	unsigned long kept = out->length < out->size ? out->length : out->size - 1;

	if (out->size)
		out->text[kept] = '\0';
	return kept;
}
