/* Text in the probed code's memory, other than reading a plain C string. */
#ifndef SP_MEMORY_TEXT_H
#define SP_MEMORY_TEXT_H

#include "core/context.h"

/* `count` bytes, NULs included, quoted as by sp_printable(). */
void sp_quoted_bytes(struct sp_context *c, struct sp_buffer *result, s64 in_user_space,
		     s64 address, s64 count, s64 limit);

/* UTF-16 or UTF-32, for a `unit_size` of 2 or 4, as UTF-8. */
void sp_wide_string(struct sp_context *c, struct sp_buffer *result, s64 in_user_space, s64 address,
		    s64 unit_size);

/* Writes the string and its NUL. */
void sp_write_string(struct sp_context *c, s64 in_user_space, s64 address, struct sp_str string);

#endif
