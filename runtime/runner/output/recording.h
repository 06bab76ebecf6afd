/* The file of --record, which docs/reference/formats.md specifies: a signature, and then frames. */
#ifndef RUNNER_RECORDING_H
#define RUNNER_RECORDING_H

#include "runner/output/entry.h"

#define RECORDING_MAGIC "\x89STAPYREC\r\n\x1a"
#define RECORDING_VERSION 1

struct recording_signature {
	char magic[sizeof(RECORDING_MAGIC) - 1];
	u32 version;
};

/* An entry's values follow, as in a record, and then a u32: the CRC-32 of all that. */
struct frame {
	u32 size;	/* of the whole */
	u32 kind;
	struct origin origin;
};

#define FRAME_OVERHEAD (sizeof(struct frame) + sizeof(u32))
#define END_FRAME_SIZE (FRAME_OVERHEAD + sizeof(s64))
#define LARGEST_FRAME (4 << 20)

/* As zlib's crc32(): start with 0. */
u32 add_to_checksum(u32 checksum, const void *bytes, size_t size);

/* Writes what each file of a recording begins with. */
void begin_recording(void);

#endif
