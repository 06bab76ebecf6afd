#include <linux/elf.h>
#include <linux/highmem.h>
#include <linux/pagemap.h>

#include "module/memory/build_ids.h"
#include "module/compat/compat.h"

#define NOTE_BUILD_ID 3
#define MOST_HEADERS 64
#define MOST_NOTES 32

static bool read_in_page(const struct inode *inode, u64 offset, char *to, u32 size)
{
	struct page *page = find_get_page(inode->i_mapping, offset >> PAGE_SHIFT);
	bool is_valid = page && PageUptodate(page);

	if (is_valid) {
		char *bytes = kmap_atomic(page);

		memcpy(to, bytes + offset_in_page(offset), size);
		kunmap_atomic(bytes);
	}
	if (page)
		put_page(page);
	return is_valid;
}

static bool read(const struct inode *inode, u64 offset, void *to, u32 size)
{
	u32 first = min_t(u32, size, PAGE_SIZE - offset_in_page(offset));

	return read_in_page(inode, offset, to, first) &&
	       (first == size || read_in_page(inode, offset + first, to + first, size - first));
}

static bool find_in_notes(const struct inode *inode, u64 at, u64 size, char *text)
{
	u8 id[SP_BUILD_ID_TEXT_SIZE / 2];
	u64 end = at + size;
	struct {
		struct elf32_note header;
		char owner[4];
	} note;

	for (u32 i = 0; i < MOST_NOTES && at < end && read(inode, at, &note, sizeof(note)); i++) {
		u32 length = note.header.n_descsz;

		at += sizeof(note.header) + ALIGN((u64)note.header.n_namesz, 4);
		if (note.header.n_type == NOTE_BUILD_ID && !memcmp(note.owner, "GNU", 4)) {
			if (length > sizeof(id) || !read(inode, at, id, length))
				return false;
			*bin2hex(text, id, length) = '\0';
			return true;
		}
		at += ALIGN((u64)length, 4);
	}
	return false;
}

bool sp_cached_build_id(const struct inode *inode, char text[SP_BUILD_ID_TEXT_SIZE])
{
	union { Elf32_Ehdr narrow; Elf64_Ehdr wide; } file;
	union { Elf32_Phdr narrow; Elf64_Phdr wide; } segment;
	bool is_wide;

#define FIELD(of, name) (is_wide ? (u64)(of).wide.name : (of).narrow.name)
	if (!read(inode, 0, &file, sizeof(file)) || memcmp(file.wide.e_ident, ELFMAG, SELFMAG))
		return false;
	is_wide = file.wide.e_ident[EI_CLASS] == ELFCLASS64;
	for (u32 i = 0; i < FIELD(file, e_phnum) && i < MOST_HEADERS; i++) {
		if (!read(inode, FIELD(file, e_phoff) + i * FIELD(file, e_phentsize), &segment,
			  sizeof(segment)))
			return false;
		if (FIELD(segment, p_type) == PT_NOTE &&
		    find_in_notes(inode, FIELD(segment, p_offset), FIELD(segment, p_filesz), text))
			return true;
	}
	return false;
}
