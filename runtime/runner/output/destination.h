/* Where the output goes: standard output, a series of files, or a flight recorder's memory. */
#ifndef RUNNER_DESTINATION_H
#define RUNNER_DESTINATION_H

#include "core/values/format.h"
#include "runner/options.h"

extern struct sp_sink destination;

void open_destination(const struct options *options);
void put_bytes(const void *bytes, size_t size);
void put_text(const char *text);
/* Unless the last line is whole. */
void end_line(void);
void flush_destination(void);

/* These do nothing unless the output goes to files. */
void switch_file(void);
/* Once the line or the frame that is being written is whole. */
void switch_file_soon(void);
/* Lines find their own way into the next file. A recording asks before each frame. */
bool needs_new_file(size_t size);

#endif
