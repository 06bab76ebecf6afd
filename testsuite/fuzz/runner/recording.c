/* The input is a file of --record. */
#include <fcntl.h>
#include <string.h>

#include "harness.h"
#include "replay/reader.h"
#include "runner/output/output.h"
#include "runner/output/recording.h"

#define KEEPS_CHECKSUMS 0x80

static void mend_checksums(struct bytes file)
{
	u32 size, checksum;

	for (size_t at = sizeof(struct recording_signature); at + sizeof(size) <= file.size; at += size) {
		memcpy(&size, file.data + at, sizeof(size));
		if (size < FRAME_OVERHEAD || size > file.size - at)
			return;
		checksum = add_to_checksum(0, file.data + at, size - sizeof(checksum));
		memcpy(file.data + at + size - sizeof(checksum), &checksum, sizeof(checksum));
	}
}

void fuzz(u8 variant, struct bytes input)
{
	enum progress progress;
	struct entry entry;

	if (!(variant & KEEPS_CHECKSUMS))
		mend_checksums(input);
	start_reading(open(file_holding(input), O_RDONLY), "the input");
	while ((progress = next_entry(&entry)) == WANTS_BYTES)
		read_more();
	open_some_output(variant);
	for (; progress != IS_OVER; progress = next_entry(&entry)) {
		if (progress == HAS_ENTRY)
			write_replayed(&entry);
		else
			read_more();
	}
	flush_output();
}
