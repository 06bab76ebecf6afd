/* Files are read and not mapped, since one may be truncated at any moment. */
#define _FILE_OFFSET_BITS 64
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runner/files/file_identity.h"
#include "runner/output/recording.h"
#include "runner/report.h"

/* Notes are among the first things in a linked file, unless a tool has moved them. */
#define USUAL_NOTES_REACH 4096
#define NOTES_REACH (16 << 20)
#define CHUNK_SIZE (16 << 10)

static size_t find_build_id(int descriptor, size_t reach, char *build_id)
{
	char *start = grow(NULL, reach);
	ssize_t size = pread(descriptor, start, reach, 0);

	elf_build_id((struct bytes){ start, size < 0 ? 0 : size }, build_id);
	free(start);
	return *build_id ? size : 0;
}

size_t read_build_id(int descriptor, char build_id[BUILD_ID_TEXT_SIZE])
{
	return find_build_id(descriptor, USUAL_NOTES_REACH, build_id) ?:
	       find_build_id(descriptor, NOTES_REACH, build_id);
}

static bool add_range(int descriptor, u64 start, u64 end, u32 *checksum)
{
	char chunk[CHUNK_SIZE];

	while (start < end) {
		ssize_t size = pread(descriptor, chunk, end - start < CHUNK_SIZE ? end - start : CHUNK_SIZE,
				     start);

		if (size <= 0)
			return false;
		*checksum = add_to_checksum(*checksum, chunk, size);
		start += size;
	}
	return true;
}

/* `contents` is the value of file-contents: see manifest.h. */
static bool has_contents(int descriptor, const char *contents, u64 *size)
{
	u32 wanted, checksum = 0;
	u64 start, end;
	int length;

	if (sscanf(contents, "%x%n", &wanted, &length) < 1)
		return false;
	while (sscanf(contents += length, " %llx-%llx%n", &start, &end, &length) == 2) {
		if (!add_range(descriptor, start, end, &checksum))
			return false;
		*size = end;
	}
	return checksum == wanted;
}

struct file_identity identify_file(int descriptor, const struct manifest_item *file)
{
	struct file_identity found = { .is_wanted = descriptor >= 0 };

	if (descriptor < 0 || !strcmp(file->detail, ANY_BUILD))
		return found;
	found.size = read_build_id(descriptor, found.build_id);
	found.is_wanted = !strcmp(found.build_id, file->detail) &&
			  (!file->contents || has_contents(descriptor, file->contents, &found.size));
	return found;
}
