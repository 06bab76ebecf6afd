/* Lists of frames, and how they are named and spelled. core/stacks/backtrace.c and names.c are the model. */
#ifndef SP_BPF_TRACES_H
#define SP_BPF_TRACES_H

#include "bpf/values/format.h"
#include "bpf/stacks/stack_tables.h"
#include "bpf/tasks/task.h"
#include "core/stacks/name_styles.h"
#include "core/stacks/unwind.h"

#define SP_MOST_FRAMES 128
#define SP_ALL_FRAMES (-1)
/* For `to`: the text is printed instead. */
#define SP_TO_OUTPUT 0

/* A text is its address in the kernel, or 0. */
struct sp_bpf_name {
	u64 address, follows_call;
	u64 symbol, offset, size;
	u64 module, short_module, module_offset, module_size;
	u64 file, line;
};

struct sp_bpf_mapping {
	struct sp_bpf_code code;
	u64 flags, offset, file, identity;
};

struct sp_bpf_unwinder {
	struct sp_unwinder frame;
	struct sp_bpf_mapping around;	/* its code */
};

struct sp_trace {
	u64 count, most, position;
	u64 addresses[SP_MOST_FRAMES];
	u8 follow_calls[SP_MOST_FRAMES];
	struct sp_bpf_name name;
	struct sp_bpf_mapping mapping;
	struct sp_bpf_unwinder unwinder;
	u64 copied[SP_MOST_REGISTERS + 2];	/* registers */
	/* From the kernel's own unwinder, which only a program's own function can call. */
	s64 captured_count;
	u64 captured[SP_MOST_FRAMES];
	u64 captured_lr, captured_fp, captured_context, returning_from;
};

_Static_assert(sizeof(struct sp_trace) <= SP_TRACE_SIZE, "the translator left too little room");

#define sp_trace_of(c) ((volatile struct sp_trace *)sp_at(c, SP_TRACE_AT))
#define sp_frame_number(number) sp_masked(number, SP_MOST_FRAMES - 1)

SP_MAP(sp_tables, SP_ARRAY, 4, SP_TABLE_PAGE_SIZE, 1);

sp_inline u64 sp_table_word(u64 at)
{
	char *page = sp_entry_of(&sp_tables, at / SP_TABLE_PAGE_SIZE);

	return page ? *(u32 *)(page + sp_masked(at, SP_TABLE_PAGE_SIZE - sizeof(u32))) : 0;
}

sp_inline u64 sp_table_long(u64 at)
{
	char *page = sp_entry_of(&sp_tables, at / SP_TABLE_PAGE_SIZE);

	return page ? *(u64 *)(page + sp_masked(at, SP_TABLE_PAGE_SIZE - sizeof(u64))) : 0;
}

/* An array's entries lie end to end, so a helper can read a text across them. */
sp_inline u64 sp_table_text(struct sp_scratch *c, u64 at)
{
	/* Out of the scratch area it is a number, to which the verifier lets anything be added. */
	*(volatile u64 *)&c->word = (u64)sp_entry_of(&sp_tables, 0);
	return *(volatile u64 *)&c->word + at;
}

#define sp_table_member(type, at, member) (sizeof(((type *)0)->member) == 8 ?		\
	sp_table_long((at) + __builtin_offsetof(type, member)) :			\
	sp_table_word((at) + __builtin_offsetof(type, member)))
#define sp_setting(member) sp_table_member(struct sp_bpf_tables, 0, member)
#define sp_of_image(image, member) sp_table_member(struct sp_bpf_image, image, member)

sp_inline bool sp_is_trampoline(u64 address)
{
	sp_unrolled for (u32 i = 0; i < SP_TRAMPOLINES; i++)
		if (address == sp_table_long(__builtin_offsetof(struct sp_bpf_tables, trampolines) + 8 * i))
			return true;
	return false;
}

/* How many rows start with a key of at most `key`. Rows of more than 8 bytes have 64-bit keys. */
sp_inline s64 sp_count_keys(struct sp_scratch *c, u64 rows, u64 count, u64 row_size, u64 key)
{
	volatile struct search { u64 low, high; } *range = SP_WORK(struct search);

	range->low = 0;
	range->high = count;
	sp_rolled for (int i = 0; i < 32 && range->low < range->high; i++) {
		u64 middle = (range->low + range->high) / 2, at = rows + middle * row_size;

		if ((row_size > 8 ? sp_table_long(at) : sp_table_word(at)) <= key)
			range->low = middle + 1;
		else
			range->high = middle;
	}
	return range->low;
}

SP_SUBPROGRAM(sp_count_keys, a, b, d, e)

#define sp_count_starts(image, kind, offset) SP_CALL(sp_count_keys,	\
	sp_of_image(image, kind##_starts), sp_of_image(image, kind##_count), sizeof(u32), offset)

sp_inline void sp_begin_trace(struct sp_scratch *c, u64 most)
{
	u64 allowed = sp_setting(most_frames);

	sp_trace_of(c)->count = 0;
	sp_trace_of(c)->most = most < allowed ? most : allowed;
}

/* Returns whether there is room for another. */
sp_inline bool sp_add_frame(struct sp_scratch *c, u64 address, u64 follows_call)
{
	volatile struct sp_trace *trace = sp_trace_of(c);
	u64 number = sp_frame_number(trace->count);

	if (trace->count >= trace->most)
		return false;
	trace->addresses[number] = address;
	trace->follow_calls[number] = follows_call;
	return ++trace->count < trace->most;
}

sp_inline s64 sp_frame_at(struct sp_scratch *c, u64 depth)
{
	return depth < sp_trace_of(c)->count ? sp_trace_of(c)->addresses[sp_frame_number(depth)] : 0;
}

/* Takes one address off a list. False once there is none. */
sp_inline s64 sp_parse_frame(struct sp_scratch *c, u64 list)
{
	volatile struct sp_trace *trace = sp_trace_of(c);
	volatile struct parse { u64 address, digits; } *got = SP_WORK(struct parse);

	got->address = got->digits = 0;
	sp_rolled for (int i = 0; i < 32; i++) {
		u64 byte = sp_byte(c, list, trace->position), letter = (byte | ('a' - 'A')) - 'a';

		if (byte - '0' < 10 || letter < 6) {
			got->address = got->address << 4 | (byte - '0' < 10 ? byte - '0' : letter + 10);
			got->digits++;
		} else if (byte == 'x' && got->digits == 1 && !got->address) {
			got->digits = 0;
		} else if (got->digits || (byte != ' ' && byte != '\n')) {
			break;
		}
		trace->position++;
	}
	return got->digits && sp_add_frame(c, got->address, !!trace->count);
}

SP_SUBPROGRAM(sp_parse_frame, a)

sp_inline s64 sp_walk_list(struct sp_scratch *c, u64 list)
{
	sp_trace_of(c)->count = sp_trace_of(c)->position = 0;
	sp_trace_of(c)->most = SP_MOST_FRAMES;
	sp_rolled for (int i = 0; i < SP_MOST_FRAMES; i++)
		if (!SP_CALL(sp_parse_frame, list))
			break;
	return 0;
}

SP_SUBPROGRAM(sp_walk_list, a)

sp_inline void sp_begin_name(struct sp_scratch *c, u64 address, u64 follows_call)
{
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;

	name->address = address;
	name->follows_call = follows_call;
	name->symbol = name->module = name->module_size = name->line = name->offset = name->size = 0;
}

/* Names the address by what is `before` bytes before it. False if no symbol holds that. */
sp_inline s64 sp_name_in_image(struct sp_scratch *c, u64 image, u64 bias, u64 before)
{
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;
	volatile struct { u64 offset, row, start; } *at = (void *)sp_trace_of(c)->copied;

	name->module = sp_table_text(c, sp_of_image(image, path));
	name->short_module = sp_table_text(c, sp_of_image(image, short_path));
	name->module_offset = name->address - bias - sp_of_image(image, base);
	name->module_size = sp_of_image(image, size);
	at->offset = name->module_offset - before;
	at->row = sp_count_starts(image, symbol, at->offset);
	if (!at->row--)
		return false;
	at->start = sp_table_word(sp_of_image(image, symbol_starts) + at->row * sizeof(u32));
	at->row = sp_of_image(image, symbols) + at->row * sizeof(struct sp_image_symbol);
	if (at->offset != at->start && at->offset - at->start >= sp_table_word(at->row))
		return false;
	name->size = sp_table_word(at->row);
	name->symbol = sp_table_text(c, sp_of_image(image, symbol_names) + sp_table_word(at->row + 4));
	name->offset = name->module_offset - at->start;

	at->row = sp_count_starts(image, line, at->offset);
	if (!at->row-- || sp_table_word(sp_of_image(image, line_starts) + at->row * 4) < at->start)
		return true;
	at->row = sp_of_image(image, lines) + at->row * sizeof(struct sp_image_line);
	name->line = sp_table_word(at->row);
	name->file = sp_table_text(c, sp_of_image(image, file_names) + sp_table_word(at->row + 4));
	return true;
}

SP_SUBPROGRAM(sp_name_in_image, a, b, d)

/* Up to 7 characters, with the first in the lowest byte, and then any text from the kernel. */
sp_inline s64 sp_spell_text(struct sp_scratch *c, u64 to, u64 characters, u64 address)
{
	u64 length = sp_text(c, to)->length;
	int copied;

	sp_put_unaligned(sp_text(c, to)->text + sp_length_in_range(length), characters);
	length = sp_least(length + (sp_bit_length(characters) + 7) / 8, SP_MAX_STRING - 1);
	sp_truncate(c, to, length);
	if (!address)
		return 0;
	copied = bpf_probe_read_kernel_str(sp_text(c, to)->text + sp_length_in_range(length),
					   sp_length_in_range(SP_MAX_STRING - 1 - length) + 1, address);
	sp_truncate(c, to, length + sp_not_negative((s64)copied - 1));
	return 0;
}

SP_SUBPROGRAM(sp_spell_text, a, b, d)

#define SP_CHARACTERS(text) \
	((u64)(text "\0\0\0")[0] | (u64)(text "\0\0\0")[1] << 8 | (u64)(text "\0\0\0")[2] << 16 | \
	 (u64)(text "\0\0\0")[3] << 24)
#define sp_spell(text, address) SP_CALL(sp_spell_text, to, SP_CHARACTERS(text), address)
#define sp_spell_number(text, number, letter) do {				\
	s64 digits;								\
										\
	sp_spell(text, 0);							\
	digits = SP_CALL(sp_write_digits, number, letter);			\
	SP_CALL(sp_add_bytes, to, SP_WORK_AT + SP_MOST_DIGITS - digits, digits);	\
} while (0)

sp_inline void sp_spell_frame(struct sp_scratch *c, u64 to, u64 style)
{
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;

	if (style >= SP_STYLE_FULL)
		sp_spell(" ", 0);
	if (style >= SP_STYLE_FULL || !name->symbol)
		sp_spell_number("0x", name->address, 'x');
	if (name->symbol) {
		SP_CALL(sp_spell_text, to, style >= SP_STYLE_FULL ? SP_CHARACTERS(" : ") : 0, name->symbol);
		sp_spell_number("+0x", name->offset, 'x');
		if (style >= SP_STYLE_DATA)
			sp_spell_number("/0x", name->size, 'x');
	}
	if (style == SP_STYLE_FULL_WITH_LINE && name->line) {
		sp_spell(" at ", name->file);
		sp_spell_number(":", name->line, 'd');
	}
	if (style == SP_STYLE_BRIEF || !name->module)
		return;
	sp_spell(" [", style >= SP_STYLE_DATA ? name->module : name->short_module);
	if (!name->symbol) {
		sp_spell_number("+0x", name->module_offset, 'x');
		if (style >= SP_STYLE_DATA && name->module_size)
			sp_spell_number("/0x", name->module_size, 'x');
	}
	sp_spell("]", 0);
}

sp_inline s64 sp_spell_name(struct sp_scratch *c, u64 to, u64 style)
{
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;

	sp_truncate(c, to, 0);
	if (style >= SP_STYLE_BRIEF && style <= SP_STYLE_FULL_WITH_LINE) {
		sp_spell_frame(c, to, style);
	} else if (style == SP_STYLE_MODULE || (style == SP_STYLE_SYMBOL && name->symbol)) {
		sp_spell("", style == SP_STYLE_MODULE ? name->module : name->symbol);
	} else if (style >= SP_STYLE_FILE && name->line) {
		if (style != SP_STYLE_LINE)
			sp_spell("", name->file);
		if (style == SP_STYLE_FILE_AND_LINE)
			sp_spell(":", 0);
		if (style != SP_STYLE_FILE)
			sp_spell_number("", name->line, 'd');
	} else {
		sp_spell_number("0x", name->address, 'x');
	}
	return 0;
}

SP_SUBPROGRAM(sp_spell_name, a, b)

sp_inline s64 sp_stage_line(struct sp_scratch *c, u64 kind)
{
	struct sp_string line = SP_ANY_STRING(SP_LINE_AT);

	if (sp_make_room(c, sizeof(struct sp_record) + sizeof(u32) + sp_length(c, line) + 1))
		sp_end_record(c, sp_stage_string(c, sp_begin_record(c), line), kind);
	return 0;
}

SP_SUBPROGRAM(sp_stage_line, a)

/* Ends the frame that is spelled at SP_LINE_AT, and passes it on. False if it does not fit. */
sp_inline s64 sp_pass_frame_on(struct sp_scratch *c, u64 to, u64 separator)
{
	u64 length = sp_text(c, SP_LINE_AT)->length;

	if (to != SP_TO_OUTPUT && sp_text(c, to)->length + length >= SP_MAX_STRING - 1)
		return false;
	sp_truncate(c, SP_LINE_AT, sp_least(length, SP_MAX_STRING - 2));
	SP_CALL(sp_spell_text, SP_LINE_AT, separator, 0);
	if (to == SP_TO_OUTPUT)
		SP_CALL(sp_stage_line, SP_RECORD_TEXT);
	else
		SP_CALL(sp_add_bytes, to, SP_LINE_AT + sizeof(struct sp_bpf_text), length + 1);
	return true;
}

SP_SUBPROGRAM(sp_pass_frame_on, a, b)

/*
 * Defines sp_spell_KIND_trace(to, style), which returns the number of frames. `name` is a statement
 * that fills in the rest of the trace's name.
 */
#define SP_DEFINE_SPELLING(kind, name, separator)							\
	sp_inline s64 sp_spell_##kind##_trace(struct sp_scratch *c, u64 to, u64 style)			\
	{												\
		if (to != SP_TO_OUTPUT)									\
			sp_truncate(c, to, 0);								\
		sp_rolled for (u64 i = 0; i < SP_MOST_FRAMES && i < sp_trace_of(c)->count; i++) {	\
			sp_begin_name(c, sp_trace_of(c)->addresses[sp_frame_number(i)],			\
				      sp_trace_of(c)->follow_calls[sp_frame_number(i)]);		\
			name;										\
			SP_CALL(sp_spell_name, SP_LINE_AT, style);					\
			if (!SP_CALL(sp_pass_frame_on, to, separator))					\
				break;									\
		}											\
		return sp_trace_of(c)->count;								\
	}												\
	SP_SUBPROGRAM(sp_spell_##kind##_trace, a, b)

SP_DEFINE_SPELLING(plain, , ' ')

#endif
