/* A script holds file offsets, so it may meet only the very builds that it was translated for. */
#ifndef RUNNER_FILE_IDENTITY_H
#define RUNNER_FILE_IDENTITY_H

#include "runner/manifest.h"
#include "runner/files/elf.h"

struct file_identity {
	bool is_wanted;				/* it is what the manifest asks for */
	char build_id[BUILD_ID_TEXT_SIZE];	/* or "" */
	u64 size;				/* how much of the file's start was needed to tell */
};

/* Returns how much of the file's start it took to find one, or 0. */
size_t read_build_id(int descriptor, char build_id[BUILD_ID_TEXT_SIZE]);
/* The descriptor may be negative. */
struct file_identity identify_file(int descriptor, const struct manifest_item *file);

#endif
