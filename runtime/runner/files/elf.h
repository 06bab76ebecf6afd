/* The little that the runner reads of ELF files, of either word size and trusting nothing. */
#ifndef RUNNER_ELF_H
#define RUNNER_ELF_H

#include "core/types.h"

#define BUILD_ID_TEXT_SIZE 129

struct bytes {
	char *data;
	size_t size;
};

/* These return no data if the file is damaged, or has no such thing. */
struct bytes elf_section(struct bytes file, const char *name);
/* In hexadecimal, or "". */
void elf_build_id(struct bytes file, char text[BUILD_ID_TEXT_SIZE]);
void build_id_in_notes(struct bytes notes, char text[BUILD_ID_TEXT_SIZE]);

#endif
