/* The numbers and the strings among a system call's arguments. */
#ifndef SP_BPF_DECODE_VALUES_H
#define SP_BPF_DECODE_VALUES_H

#include "bpf/events/arguments.h"
#include "bpf/values/page_faults.h"
#include "bpf/values/quote.h"

#define SP_MOST_CONSTANTS 40
#define SP_MOST_BYTES_SHOWN 50
#define SP_MOST_STRINGS_SHOWN (SP_MAX_STRING / 4)
#define SP_MOST_VARIABLES_COUNTED 1024

struct sp_constant {
	u32 mask;
	u32 value;
	u64 name;	/* among the literals */
};

struct sp_style {
	u8 function;
	u8 letter;	/* these two format a number that has no name */
	u8 flag;
	u8 word_size;
	u32 constant_count;
	struct sp_constant constants[];
};

/* The state of loops, where the verifier does not follow it. */
struct sp_showing {
	u64 bits;
	u64 named;
	u64 set;
	u64 next;
	u64 count;
	u64 size;
};

#define SP_SHOWING ((volatile struct sp_showing *)sp_at(c, SP_SHOWING_AT))

sp_inline s64 sp_add_word(struct sp_scratch *c, u64 to, u64 word, u64 length)
{
	c->work[0] = word;
	return sp_append_bytes(c, to, SP_WORK_AT, length);
}

SP_SUBPROGRAM(sp_add_word, a, b, d)

/* Appends a literal of at most 8 characters. */
#define SP_ADD(to, literal) do {						\
	u64 word = 0;								\
										\
	sp_unrolled for (u64 n = 0; n < sizeof(literal) - 1; n++)		\
		word |= (u64)literal[n] << 8 * n;				\
	SP_CALL(sp_add_word, to, word, sizeof(literal) - 1);			\
} while (0)

sp_inline void sp_show_integer(struct sp_scratch *c, u64 to, s64 value, u64 letter)
{
	SP_CALL(sp_put_integer, to, value, SP_HOW(letter, 0, 0, SP_NO_PRECISION));
}

/* If memory could not be read, this replaces all that was added after `length`. */
sp_inline void sp_show_address_instead(struct sp_scratch *c, u64 to, u64 length, s64 address)
{
	if (!c->failure || !sp_catch_user_fault(c))
		return;
	sp_truncate(c, to, length);
	sp_show_integer(c, to, address, 'p');
}

sp_inline s64 sp_show_constant(struct sp_scratch *c, u64 to, u64 at)
{
	volatile struct sp_constant *each = sp_at(c, at);
	u64 mask = each->mask == ~0U ? ~0ULL : each->mask;

	if ((SP_SHOWING->bits & mask) != each->value || (SP_SHOWING->named & mask))
		return 0;
	if (SP_SHOWING->named)
		SP_ADD(to, "|");
	SP_SHOWING->named |= mask;
	sp_append(c, to, SP_ANY_STRING(SP_LITERALS_AT + each->name));
	return 0;
}

SP_SUBPROGRAM(sp_show_constant, a, b)

sp_inline s64 sp_show_number(struct sp_scratch *c, u64 to, u64 at, s64 value)
{
	volatile struct sp_style *style = sp_at(c, at);

	SP_SHOWING->bits = value == (s32)value ? (u32)value : (u64)value;
	SP_SHOWING->named = 0;
	sp_rolled for (u64 i = 0; i < SP_MOST_CONSTANTS && i < style->constant_count; i++)
		SP_CALL(sp_show_constant, to, at + sizeof(*style) + i * sizeof(struct sp_constant));
	if (!SP_SHOWING->named) {
		SP_CALL(sp_put_integer, to, value,
			SP_HOW(style->letter, value ? style->flag : 0, 0, SP_NO_PRECISION));
	} else if (SP_SHOWING->bits & ~SP_SHOWING->named) {
		SP_ADD(to, "|");
		SP_CALL(sp_put_integer, to, SP_SHOWING->bits & ~SP_SHOWING->named,
			SP_HOW(style->letter == 'o' ? 'o' : 'x', '#', 0, SP_NO_PRECISION));
	}
	return 0;
}

SP_SUBPROGRAM(sp_show_number, a, b, d)

/* Appends, in quotes, `count` bytes of the task's memory or, if that is negative, a C string. */
sp_inline s64 sp_show_quoted(struct sp_scratch *c, u64 to, s64 address, s64 count)
{
	if (count < 0)
		sp_user_string(c, SP_QUOTED_AT, address, SP_MAX_STRING - 1);
	else
		sp_read_bytes(c, true, SP_QUOTED_AT, address, sp_least(count, SP_MOST_BYTES_SHOWN));
	if (c->failure)
		return 0;
	sp_quote(c, SP_SHOWN_AT, SP_QUOTED_AT, SP_MAX_STRING - 1 - sp_text(c, to)->length, true);
	sp_append(c, to, SP_ANY_STRING(SP_SHOWN_AT));
	if (count > SP_MOST_BYTES_SHOWN)
		SP_ADD(to, "...");
	return 0;
}

SP_SUBPROGRAM(sp_show_quoted, a, b, d)

/* Moves on through an array of pointers. 0 at its end, and after a failure. */
sp_inline s64 sp_next_pointer(struct sp_scratch *c)
{
	s64 pointer = sp_read_user(c, SP_SHOWING->next, SP_SHOWING->size);

	SP_SHOWING->next += SP_SHOWING->size;
	return c->failure ? 0 : pointer;
}

sp_inline void sp_start_pointers(struct sp_scratch *c, s64 array, u64 word_size)
{
	SP_SHOWING->next = array;
	SP_SHOWING->size = word_size;
	SP_SHOWING->count = 0;
}

/* Starts the next string of an array, and returns its address. */
sp_inline s64 sp_start_string(struct sp_scratch *c, u64 to)
{
	bool goes_on = !c->failure && sp_text(c, to)->length + 1 < SP_MAX_STRING;
	s64 address = goes_on ? sp_next_pointer(c) : 0;

	if (address && SP_SHOWING->count++)
		SP_ADD(to, ", ");
	SP_SHOWING->bits = sp_text(c, to)->length;
	return SP_SHOWING->set = address;
}

SP_SUBPROGRAM(sp_start_string, a)

sp_inline s64 sp_finish_string(struct sp_scratch *c, u64 to)
{
	sp_show_address_instead(c, to, SP_SHOWING->bits, SP_SHOWING->set);
	return 0;
}

SP_SUBPROGRAM(sp_finish_string, a)

sp_inline void sp_show_strings(struct sp_scratch *c, u64 to, s64 array, u64 word_size)
{
	sp_start_pointers(c, array, word_size);
	SP_ADD(to, "[");
	sp_rolled for (u64 i = 0; i < SP_MOST_STRINGS_SHOWN && SP_CALL(sp_start_string, to); i++) {
		SP_CALL(sp_show_quoted, to, SP_SHOWING->set, -1);
		SP_CALL(sp_finish_string, to);
	}
	SP_ADD(to, "]");
}

sp_inline bool sp_count_variable(struct sp_scratch *c)
{
	return !sp_next_pointer(c) || ++SP_SHOWING->count == SP_MOST_VARIABLES_COUNTED;
}

SP_STEPS(sp_count_variable, 32)

sp_inline s64 sp_show_environment(struct sp_scratch *c, u64 to, s64 array, u64 word_size)
{
	sp_start_pointers(c, array, word_size);
	sp_count_variable_repeatedly(c);
	SP_ADD(to, "[/* ");
	sp_show_integer(c, to, SP_SHOWING->count, 'd');
	SP_ADD(to, " var");
	if (SP_SHOWING->count != 1)
		SP_ADD(to, "s");
	if (SP_SHOWING->count == SP_MOST_VARIABLES_COUNTED)
		SP_ADD(to, " or more");
	SP_ADD(to, " */]");
	return 0;
}

SP_SUBPROGRAM(sp_show_environment, a, b, d)

#endif
