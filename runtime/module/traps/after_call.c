/*
 * A compiler that knows a call never to return puts anything after it: a constant, or another
 * function. A trap would change the one, and derail the other if that is in the other instruction set.
 */
#include <linux/bitmap.h>
#include <linux/elf.h>
#include <linux/slab.h>

#include "module/traps/after_call.h"
#include "module/traps/steps.h"

/* How far a load can be from its constant. */
#define REACH 4100
#define WINDOW (2 * REACH + SP_LONGEST_DETOUR)

struct window {
	u16 code[WINDOW / 2 + 4];	/* it starts at a multiple of 4 */
	u32 size;
	bool is_thumb;
	DECLARE_BITMAP(constants, WINDOW / 2);
};

static u32 word_at(const struct window *window, u32 at)
{
	return window->code[at / 2] | (u32)window->code[at / 2 + 1] << 16;
}

static struct sp_displaced instruction_at(const struct window *window, u32 at)
{
	bool is_narrow = window->is_thumb && window->code[at / 2] < 0xe800;

	return (struct sp_displaced){
		.original = is_narrow ? window->code[at / 2] : word_at(window, at),
		.size = is_narrow ? 2 : 4,
		.is_thumb = window->is_thumb,
		.condition = SP_ALWAYS,
	};
}

/* Thumb code falls into step within a few instructions, wherever reading starts. */
static void mark_constants(struct window *window)
{
	for (u32 at = 0; at < window->size;) {
		struct sp_displaced instruction = instruction_at(window, at);
		u32 start, size = sp_constant_of(&instruction, at, &start);

		if (size && start < window->size - size)
			bitmap_set(window->constants, start / 2, size / 2);
		for (at += instruction.size; at < window->size && test_bit(at / 2, window->constants);)
			at += 2;
	}
}

static bool follows_call(const struct window *window, u32 at)
{
	u32 before = word_at(window, at - 4);

	if (window->is_thumb)
		return (before & 0xc000f800) == 0xc000f000 || (before >> 16 & 0xff87) == 0x4780;
	return at % 4 == 0 && ((before & 0x0f000000) == 0x0b000000 || before >> 25 == 0x7d ||
			       (before & 0x0ffffff0) == 0x012fff30);
}

/* Arithmetic, a load, a store or a push, with no condition. */
static bool is_like_arm_code(u32 word)
{
	return (word >> 24 >= 0xe1 && word >> 24 <= 0xe5) || word >> 16 == 0xe92d;
}

static bool is_code(const struct window *window, u32 at)
{
	/* A constant cannot share its word with the instruction before. */
	if (at + 4 > window->size || (at % 4 == 0 && test_bit(at / 2, window->constants)))
		return false;
	/* A call leaves no flags to test. Besides those with no condition, blx and barriers are usual. */
	if (!window->is_thumb)
		return word_at(window, at) >> 28 == SP_ALWAYS || word_at(window, at) >> 25 == 0x7d ||
		       word_at(window, at) >> 8 == 0xf57ff0;
	return at % 4 || !is_like_arm_code(word_at(window, at)) || !is_like_arm_code(word_at(window, at + 4));
}

static int detour_from(const struct window *window, u32 start, struct sp_displaced *found)
{
	for (u32 at = start; at <= start + SP_LONGEST_DETOUR && is_code(window, at); at += found->size) {
		*found = instruction_at(window, at);
		switch (sp_mobility_of(found)) {
		case SP_UNDEFINED:
			return -EILSEQ;
		case SP_IMMOBILE:
			return -ENOENT;
		case SP_INVISIBLE:
			break;
		default:
			return at - start;
		}
	}
	return -ENOENT;
}

/* Much of what lies before the code, such as names, would read as loads. 0 if it is not known. */
static u32 start_of_section(struct file *file, u32 offset)
{
	loff_t position = 0;
	Elf32_Shdr section;
	Elf32_Ehdr header;

	if (kernel_read(file, &header, sizeof(header), &position) != sizeof(header))
		return 0;
	position = header.e_shoff;
	for (u32 i = 0; i < header.e_shnum; i++) {
		if (kernel_read(file, &section, sizeof(section), &position) != sizeof(section))
			break;
		if (section.sh_flags & SHF_EXECINSTR && offset - section.sh_offset < section.sh_size)
			return section.sh_offset;
	}
	return 0;
}

int sp_find_place_after_call(struct file *file, u32 offset, bool is_thumb, struct sp_displaced *found)
{
	struct window *window = kvzalloc(sizeof(*window), GFP_KERNEL);
	u32 section = start_of_section(file, offset);
	loff_t start = round_down(offset - min_t(u32, offset - section, REACH), 4);
	u32 at = offset - start;
	int detour = -ENOENT;
	ssize_t size;

	if (!window)
		return -ENOMEM;
	size = kernel_read(file, window->code, WINDOW, &start);
	if (size == -EINTR || size == -ENOMEM)
		detour = -ENOMEM;
	window->size = max_t(ssize_t, size, 0);
	window->is_thumb = is_thumb;
	if (at >= 4 && window->size > 8 + at && follows_call(window, at)) {
		mark_constants(window);
		detour = detour_from(window, at, found);
	}
	kvfree(window);
	return detour;
}
