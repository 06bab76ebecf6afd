#include "core/stacks/kernel_lines.h"

/* Every call stores the same. */
static u64 start_of_kernel;

void sp_place_kernel_lines(u64 anchor)
{
	start_of_kernel = sp_kernel_lines.base + (anchor - sp_kernel_lines.anchor);
}

static u32 take_number(const u8 **at)
{
	u32 number = 0;

	for (u32 shift = 0;; shift += 7) {
		number |= (u32)(**at & 0x7f) << shift;
		if (*(*at)++ < 0x80)
			return number;
	}
}

void sp_name_kernel_line(struct sp_context *c, struct sp_name *name)
{
	const struct sp_line_blocks *lines = &sp_kernel_lines;
	u32 block, start, line = 0, file = 0;
	const u8 *at, *end;
	u64 offset;

	sp_name_kernel_address(c, name);
	offset = name->address - start_of_kernel - (name->follows_call && name->offset);
	block = sp_count_up_to(lines->starts, lines->count, offset);
	if (!block || !sp_equal(name->module, SP_LITERAL("kernel")))
		return;
	start = lines->starts[block - 1];
	at = lines->rows + lines->places[block - 1];
	for (end = lines->rows + lines->places[block]; at < end;) {
		u32 step = take_number(&at);

		if (start + step > offset)
			break;
		start += step;
		step = take_number(&at);
		line += step & 2 ? -(step >> 2) : step >> 2;
		if (step & 1)
			file = take_number(&at);
	}
	/* A row from before the function is about other code. */
	if (name->address - start_of_kernel - start <= name->offset) {
		name->line = line;
		name->file = sp_c_string(lines->file_names + file);
	}
}
