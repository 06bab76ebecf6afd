/* Formatting into a plain array of characters, as snprintf() does. */
#ifndef SP_TEXT_SINK_H
#define SP_TEXT_SINK_H

#include "core/values/format.h"

struct sp_text_sink {
	struct sp_sink sink;
	char *text;
	unsigned long size;
	unsigned long length;	/* of the whole result, which may not fit */
};

struct sp_text_sink sp_text_sink(char *text, unsigned long size);

/* Ends the text with a NUL, and returns the length of what fitted. */
unsigned long sp_terminate(struct sp_text_sink *out);

#endif
