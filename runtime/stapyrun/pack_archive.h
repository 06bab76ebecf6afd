/* The ZIP archive of a pack, of which nothing is trusted: see docs/reference/formats.md. */
#ifndef STAPYRUN_PACK_ARCHIVE_H
#define STAPYRUN_PACK_ARCHIVE_H

#include "runner/files/elf.h"

#define MAX_PATH_LENGTH 255
#define MAX_MEMBER_SIZE (64 << 20)
#define HASH_TEXT_SIZE 65

struct member {
	char *path;
	u32 header_offset;
	u32 stored_size;
	u32 size;
	u32 crc;
	bool is_deflated;
};

struct archive {
	const char *path;
	int descriptor;
	u32 size;
	struct member *members;
	u32 count;
};

/* All of these die if the archive is damaged, or past a limit. */
struct archive open_archive(const char *path);
/* Its last bytes are a checksum of all the others. */
void check_archive(const struct archive *archive);
/* The member, with a NUL after it. `hash` gets the SHA-256 of those very bytes, in hexadecimal. */
struct bytes unpack_member(const struct archive *archive, const struct member *member,
			   char hash[HASH_TEXT_SIZE]);

_Noreturn void die_of_bad_pack(const struct archive *archive, const char *fault, const char *thing);

#endif
