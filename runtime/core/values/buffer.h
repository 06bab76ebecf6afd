/* Making and comparing strings. What does not fit into a buffer is cut off. */
#ifndef SP_BUFFER_H
#define SP_BUFFER_H

#include "core/script.h"

static inline struct sp_str sp_view(const struct sp_buffer *buffer)
{
	return (struct sp_str){ buffer->text, buffer->length };
}

static inline struct sp_str sp_c_string(const char *text)
{
	return (struct sp_str){ text, __builtin_strlen(text) };
}

static inline void sp_truncate(struct sp_buffer *buffer, u32 length)
{
	buffer->length = length;
	buffer->text[length] = '\0';
}

/*
 * The place of a variable, in a routine that has too many for the stack. The compiler must not
 * recognize the address, or it would keep that or the value on the stack after all.
 */
static inline void *sp_place(char *frame, u32 offset)
{
	__asm__ __volatile__("" : "+r"(frame));
	return frame + offset;
}

#define sp_long_at(frame, offset) ((s64 *)sp_place(frame, offset))
#define sp_str_at(frame, offset) ((struct sp_str *)sp_place(frame, offset))
#define sp_buffer_at(frame, offset) ((struct sp_buffer *)sp_place(frame, offset))

/* Otherwise such a routine's stack gets the terms of a long sum, and copies of the globals. */
#define SP_FENCE(value) __asm__ __volatile__("" : "+r"(value) : : "memory")

/* `source` need not end with a NUL, and may lie within `buffer`. */
void sp_assign(struct sp_buffer *buffer, struct sp_str source);
void sp_append(struct sp_buffer *buffer, struct sp_str source);

/* Below, at or above zero. Bytes compare as unsigned. */
int sp_compare(struct sp_str left, struct sp_str right);
bool sp_same_text(const char *left, const char *right, unsigned long length);

static inline bool sp_equal(struct sp_str left, struct sp_str right)
{
	return left.length == right.length && sp_same_text(left.text, right.text, right.length);
}

#endif
