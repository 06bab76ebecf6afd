/* Reads a recording as a stream, and trusts nothing in it. */
#ifndef REPLAY_READER_H
#define REPLAY_READER_H

#include "runner/output/entry.h"

enum progress {
	HAS_ENTRY,
	WANTS_BYTES,	/* call read_more() */
	IS_OVER,	/* its end was read, or a warning has said that it has none */
};

/* `name` is for messages. */
void start_reading(int descriptor, const char *name);
void read_more(void);
/* The entry's strings last until read_more(). Formats and probes go to the manifest instead. */
enum progress next_entry(struct entry *entry);

#endif
