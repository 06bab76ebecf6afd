#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "runner/files/elf.h"

static struct bytes slice(struct bytes whole, u64 offset, u64 size)
{
	if (offset > whole.size || size > whole.size - offset)
		return (struct bytes){ 0 };
	return (struct bytes){ whole.data + offset, size };
}

static u64 number_at(struct bytes file, u64 offset, size_t size)
{
	struct bytes field = slice(file, offset, size);
	u64 value = 0;

	if (field.data)
		memcpy(&value, field.data, size);
	return value;
}

#define FIELD_OF(file, base, type, member) \
	number_at(file, (base) + offsetof(type, member), sizeof(((type *)0)->member))

/* A member of the Elf32_ or Elf64_ structure at offset `base`; 0 if that is outside the file. */
#define FIELD(file, base, type, member)				\
	(number_at(file, EI_CLASS, 1) == ELFCLASS64 ?		\
		 FIELD_OF(file, base, Elf64_##type, member) :	\
		 FIELD_OF(file, base, Elf32_##type, member))

static bool is_elf(struct bytes file)
{
	return file.size > SELFMAG && !memcmp(file.data, ELFMAG, SELFMAG);
}

static u64 section_header(struct bytes file, u64 number)
{
	return FIELD(file, 0, Ehdr, e_shoff) + number * FIELD(file, 0, Ehdr, e_shentsize);
}

static struct bytes section_at(struct bytes file, u64 header)
{
	return slice(file, FIELD(file, header, Shdr, sh_offset), FIELD(file, header, Shdr, sh_size));
}

struct bytes elf_section(struct bytes file, const char *name)
{
	struct bytes names = section_at(file, section_header(file, FIELD(file, 0, Ehdr, e_shstrndx)));

	for (u64 i = 0; is_elf(file) && i < FIELD(file, 0, Ehdr, e_shnum); i++) {
		u64 header = section_header(file, i);
		struct bytes found = slice(names, FIELD(file, header, Shdr, sh_name), strlen(name) + 1);

		if (found.data && !memcmp(found.data, name, found.size))
			return section_at(file, header);
	}
	return (struct bytes){ 0 };
}

static u64 padded(u64 size)
{
	return (size + 3) & ~3ULL;
}

void build_id_in_notes(struct bytes notes, char text[BUILD_ID_TEXT_SIZE])
{
	text[0] = '\0';
	for (u64 note = 0; note < notes.size;) {
		u64 name_size = FIELD_OF(notes, note, Elf32_Nhdr, n_namesz);
		u64 id_size = FIELD_OF(notes, note, Elf32_Nhdr, n_descsz);
		u64 name_offset = note + sizeof(Elf32_Nhdr), id_offset = name_offset + padded(name_size);
		struct bytes name = slice(notes, name_offset, name_size);
		struct bytes id = slice(notes, id_offset, id_size);

		if (FIELD_OF(notes, note, Elf32_Nhdr, n_type) == NT_GNU_BUILD_ID &&
		    name.size == sizeof("GNU") && !memcmp(name.data, "GNU", name.size)) {
			for (size_t i = 0; i < id.size && i < BUILD_ID_TEXT_SIZE / 2; i++)
				sprintf(text + 2 * i, "%02x", (u8)id.data[i]);
			return;
		}
		note = id_offset + padded(id_size);
	}
}

void elf_build_id(struct bytes file, char text[BUILD_ID_TEXT_SIZE])
{
	text[0] = '\0';
	for (u64 i = 0; is_elf(file) && !text[0] && i < FIELD(file, 0, Ehdr, e_phnum); i++) {
		u64 header = FIELD(file, 0, Ehdr, e_phoff) + i * FIELD(file, 0, Ehdr, e_phentsize);

		if (FIELD(file, header, Phdr, p_type) == PT_NOTE)
			build_id_in_notes(slice(file, FIELD(file, header, Phdr, p_offset),
						FIELD(file, header, Phdr, p_filesz)), text);
	}
}
