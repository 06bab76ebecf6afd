/* printf's conversions, shared by sprintf in a handler and by the runner. */
#ifndef SP_FORMAT_H
#define SP_FORMAT_H

#include "core/types.h"

/* A width or precision given by `*` is brought within 0 to this. */
#define SP_MAX_FIELD 8192

/* Where formatted text goes. Formatting stops when write() returns false. */
struct sp_sink {
	bool (*write)(struct sp_sink *sink, const char *text, u32 length);
};

/*
 * `format` has passed the translator's check. Each `*` and each conversion takes one value.
 * %m and %M take a blob with the bytes already read; %H takes a blob with a histogram.
 * False if the sink stopped it.
 */
bool sp_format(struct sp_sink *sink, const char *format, const union sp_value *values);

/* Appends to a string, up to its capacity or to the first NUL that is formatted. */
void sp_append_format(struct sp_buffer *buffer, const char *format, const union sp_value *values);

/* Writes nothing if `count` is negative. False once the sink takes no more. */
bool sp_repeat(struct sp_sink *sink, char character, int count);

#define SP_ESCAPE_SIZE 4

/* Spells a character as in a C literal between two of `quote`, and returns the length. */
u32 sp_escape(u8 character, char quote, char escaped[SP_ESCAPE_SIZE]);

#endif
