/* What the translator found out about a program or a library. debuginfo/unwind/runtime_tables.py makes it. */
#ifndef SP_IMAGE_H
#define SP_IMAGE_H

#include "core/types.h"

enum sp_machine { SP_MACHINE_X86_64, SP_MACHINE_ARM64, SP_MACHINE_ARM };

/*
 * A place is a base (a register's number, or one of these) plus an offset. With SP_IS_STORED, that
 * is the address of the value instead.
 */
#define SP_BASE_MASK		0x3f
#define SP_NO_CALLER		60	/* as the CFA: the frame has no caller */
#define SP_CFA			61
#define SP_SIGNAL_FRAME		62	/* as the return address: all registers are at the CFA */
#define SP_NOWHERE		63
#define SP_ONLY_AT_CALLS	0x40	/* in the CFA: the rule ignores prologues and epilogues */
#define SP_IS_STORED		0x80
#define SP_OFFSET_SHIFT		8

struct sp_unwind_rule {
	s32 cfa;		/* the caller's stack pointer */
	s32 return_address;
	s32 kept[2];
};

struct sp_image_segment {
	u32 offset;	/* in the file, by which they are sorted */
	u32 start;
};

struct sp_image_symbol {
	u32 size;
	u32 name;	/* in symbol_names */
};

struct sp_image_line {
	u32 number;
	u32 file;	/* in file_names */
};

/* The starts are sorted offsets from `base`. A table that the script does not need is empty. */
struct sp_image {
	const char *path;
	enum sp_machine machine;
	u64 base, size;		/* as linked */

	u32 segment_count;
	const struct sp_image_segment *segments;

	u32 row_count, rule_count;
	const u32 *row_starts;
	const u16 *row_rules;
	const struct sp_unwind_rule *rules;

	u32 symbol_count, symbol_names_size;
	const u32 *symbol_starts;
	const struct sp_image_symbol *symbols;
	const char *symbol_names;

	u32 line_count, file_names_size;
	const u32 *line_starts;
	const struct sp_image_line *lines;
	const char *file_names;
};

/* One for each of the manifest's files, and then one for the vDSO. */
extern const struct sp_image sp_images[];
extern const u32 sp_image_count;

static inline const struct sp_image *sp_vdso_image(void)
{
	return sp_images[sp_image_count - 1].size ? &sp_images[sp_image_count - 1] : NULL;
}

/* How many of `starts` are at or below `offset`. */
static inline u32 sp_count_up_to(const u32 *starts, u32 count, u64 offset)
{
	u32 low = 0;

	if (offset >> 32)
		return 0;
	while (low < count) {
		u32 middle = (low + count) / 2;

		if (starts[middle] <= (u32)offset)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#endif
