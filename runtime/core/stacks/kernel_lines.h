/* The source lines of the kernel image. `anchor` is where init_task is in the running kernel. */
#ifndef SP_KERNEL_LINES_H
#define SP_KERNEL_LINES_H

#include "core/stacks/backtrace.h"

/*
 * There are a million rows, so they are packed in blocks. A row is the step from the last one's
 * address, and then twice the step from its line, plus 1 if the place of another file's name follows.
 * All are LEB128 numbers, and a line's step has its sign in its lowest bit.
 */
struct sp_line_blocks {
	u64 base, anchor;	/* as linked */
	u32 count;
	const u32 *starts;	/* from `base` */
	const u32 *places;	/* in `rows`, and then their end */
	const u8 *rows;
	const char *file_names;
};

extern const struct sp_line_blocks sp_kernel_lines;

void sp_name_kernel_line(struct sp_context *c, struct sp_name *name);
void sp_place_kernel_lines(u64 anchor);

static inline void sp_kernel_line(struct sp_context *c, struct sp_buffer *text, s64 address, s64 style,
				  s64 anchor)
{
	sp_place_kernel_lines(anchor);
	sp_spell_address(c, text, sp_name_kernel_line, address, style);
}

static inline s64 sp_print_kernel_lines(struct sp_context *c, s64 style, s64 anchor)
{
	sp_place_kernel_lines(anchor);
	return sp_print_trace(c, (struct sp_trace){ sp_walk_kernel_stack, NULL, sp_name_kernel_line, style });
}

#endif
