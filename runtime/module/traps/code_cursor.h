/* Reads and writes the code of a process, whose mmap lock the caller holds for writing. */
#ifndef SP_CODE_CURSOR_H
#define SP_CODE_CURSOR_H

#include <linux/mm_types.h>

/* It starts with only `mm` set, and keeps the last page that it has used. */
struct sp_code_cursor {
	struct mm_struct *mm;
	struct page *page;
	void *bytes;
	unsigned long start;
	u32 first_written, last_written;	/* offsets in that page */
	bool is_writable;
	bool has_written;
};

/* `size` is 2 or 4, and `address` is a multiple of it. A write is atomic. */
bool sp_read_code(struct sp_code_cursor *cursor, unsigned long address, u32 size, u32 *value);
bool sp_write_code(struct sp_code_cursor *cursor, unsigned long address, u32 size, u32 value);

/* Every processor will fetch what was written, once this returns. The cursor can be used again. */
void sp_finish_code(struct sp_code_cursor *cursor);

#endif
