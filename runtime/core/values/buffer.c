#include "core/values/buffer.h"
#include "core/values/bytes.h"

static void place(struct sp_buffer *buffer, u32 offset, struct sp_str source)
{
	u32 room = sp_script.max_string - 1 - offset;
	u32 length = source.length < room ? source.length : room;

	sp_move_bytes(buffer->text + offset, source.text, length);
	sp_truncate(buffer, offset + length);
}

void sp_assign(struct sp_buffer *buffer, struct sp_str source)
{
	place(buffer, 0, source);
}

void sp_append(struct sp_buffer *buffer, struct sp_str source)
{
	place(buffer, buffer->length, source);
}

bool sp_same_text(const char *left, const char *right, unsigned long length)
{
	return sp_last_word(left, length) == sp_last_word(right, length) &&
	       sp_same_leading_words(left, right, length);
}

int sp_compare(struct sp_str left, struct sp_str right)
{
	const u8 *a = (const u8 *)left.text, *b = (const u8 *)right.text;

	while (*a && *a == *b) {
		a++;
		b++;
	}
	return *a - *b;
}
