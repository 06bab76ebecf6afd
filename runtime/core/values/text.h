/* The string tapset's primitives. */
#ifndef SP_TEXT_H
#define SP_TEXT_H

#include "core/values/buffer.h"
#include "core/context.h"

static inline s64 sp_string_length(sp_unused struct sp_context *c, struct sp_str string)
{
	return string.length;
}

/* Signed on every architecture. */
s64 sp_character_at(struct sp_context *c, struct sp_str string, s64 position);
void sp_substring(struct sp_context *c, struct sp_buffer *part, struct sp_str string, s64 start,
		  s64 length);

/* The offset of the first `part`, or -1. */
s64 sp_find(struct sp_context *c, struct sp_str string, struct sp_str part);
void sp_replace(struct sp_context *c, struct sp_buffer *result, struct sp_str string,
		struct sp_str old, struct sp_str new);

s64 sp_parse_integer(struct sp_context *c, struct sp_str string, s64 base);

/* An empty `input` goes on with the previous one. */
void sp_next_token(struct sp_context *c, struct sp_buffer *token, struct sp_str input,
		   struct sp_str delimiters);

#endif
