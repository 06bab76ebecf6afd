/* argstr, and the numbers and strings in it. */
#include "core/syscalls/decode.h"
#include "core/values/buffer.h"
#include "core/values/format.h"
#include "core/handler.h"
#include "core/memory/memory.h"
#include "core/values/quote.h"

#define MOST_BYTES_SHOWN 50
#define CHUNK 64
#define LONGEST_CHARACTER 4
#define MOST_VARIABLES_COUNTED 1024
/* O_CREAT and __O_TMPFILE, on every supported processor. */
#define CREATING_FLAGS 0x400040

static void show(struct sp_context *c, struct sp_buffer *text, const struct sp_style *style,
		 s64 value, s64 neighbour)
{
	struct sp_showing showing = { c, text, style, neighbour };
	u32 length = text->length;

	style->show(&showing, value);
	if (!sp_catch(c))
		return;
	sp_truncate(text, length);
	sp_show(&showing, "%p", SP_NUMBER(value));
}

void sp_decode(struct sp_context *c, struct sp_buffer *text, struct sp_str name, s64 value,
	       s64 neighbour)
{
	sp_truncate(text, 0);
	for (const struct sp_style *style = sp_styles; style->name; style++)
		if (sp_equal(name, sp_c_string(style->name)))
			return show(c, text, style, value, neighbour);
}

static s64 value_of(const u64 *values, const struct sp_parameter *parameter)
{
	u64 value = values[parameter->slot];
	u32 spare = 64 - parameter->bits;

	if (parameter->is_pair)
		return value | values[parameter->slot + 1] << 32;
	return parameter->is_signed ? (s64)(value << spare) >> spare : (s64)(value << spare >> spare);
}

void sp_syscall_arguments(struct sp_context *c, struct sp_buffer *text)
{
	const struct sp_syscall *call = (const void *)c->arguments;

	sp_truncate(text, 0);
	for (const struct sp_parameter *each = call->parameters; each->bits && !c->failure; each++) {
		u32 before = text->length, start;

		if (before)
			sp_append(text, SP_LITERAL(", "));
		start = text->length;
		show(c, text, &sp_styles[each->style], value_of(call->values, each),
		     call->values[each->neighbour]);
		if (text->length == start)
			sp_truncate(text, before);
	}
}

void sp_show_number(const struct sp_showing *s, s64 value)
{
	const struct sp_style *style = s->style;
	u64 bits = value == (s32)value ? (u32)value : (u64)value, named = 0;

	for (u32 i = 0; i < style->constant_count; i++) {
		const struct sp_constant *each = &style->constants[i];
		u64 mask = each->mask == ~0U ? ~0ULL : each->mask;

		if ((bits & mask) != each->value || (named & mask))
			continue;
		if (named)
			sp_append(s->text, SP_LITERAL("|"));
		sp_append(s->text, sp_c_string(each->name));
		named |= mask;
	}
	if (!named)
		sp_show(s, value || style->format[1] != '#' ? style->format : "0", SP_NUMBER(value));
	else if (bits & ~named)
		sp_show(s, sp_equal(sp_c_string(style->format), SP_LITERAL("%#o")) ? "|%#o" : "|%#x",
			SP_NUMBER(bits & ~named));
}

/* Unless the flags before it ask for a new file, it is whatever the register last held. */
void sp_show_new_mode(const struct sp_showing *s, s64 mode)
{
	if (s->neighbour & CREATING_FLAGS)
		sp_show(s, "%#o", SP_NUMBER(mode));
}

void sp_show_quoted(const struct sp_showing *s, s64 address, s64 count)
{
	struct sp_quoter quoter = sp_continue_with_quotes(s->text);
	u32 room[1 + (CHUNK + LONGEST_CHARACTER) / sizeof(u32)];
	struct sp_buffer *chunk = (void *)room;
	bool is_last = false;

	while (!is_last && !quoter.is_cut && !s->c->failure) {
		u32 done = 0;

		if (count < 0)
			sp_user_string(s->c, chunk, address, CHUNK);
		else
			sp_user_bytes(s->c, chunk, address, count < MOST_BYTES_SHOWN ? count : MOST_BYTES_SHOWN);
		is_last = chunk->length < CHUNK;
		/* A character that may go on in the next chunk is read again with that. */
		while (done < chunk->length - (is_last ? 0 : LONGEST_CHARACTER) && !quoter.is_cut)
			done += sp_quote_character(&quoter, (const u8 *)chunk->text + done);
		address += done;
	}
	quoter.is_cut |= count > MOST_BYTES_SHOWN;
	sp_finish_quoting(&quoter);
}

void sp_show_string(const struct sp_showing *s, s64 address)
{
	sp_show_quoted(s, address, -1);
}

void sp_show_bytes(const struct sp_showing *s, s64 address)
{
	sp_show_quoted(s, address, s->neighbour < 0 ? MOST_BYTES_SHOWN + 1 : s->neighbour);
}

static s64 pointer_at(const struct sp_showing *s, s64 array, u32 index)
{
	return sp_read_user(s->c, array + index * s->style->word_size, s->style->word_size);
}

void sp_show_strings(const struct sp_showing *s, s64 array)
{
	static const struct sp_style string = { .show = sp_show_string };
	s64 address;

	sp_append(s->text, SP_LITERAL("["));
	for (u32 i = 0; !s->c->failure && s->text->length + 1 < sp_script.max_string; i++) {
		address = pointer_at(s, array, i);
		if (!address || s->c->failure)
			break;
		if (i)
			sp_append(s->text, SP_LITERAL(", "));
		show(s->c, s->text, &string, address, 0);
	}
	sp_append(s->text, SP_LITERAL("]"));
}

void sp_show_environment(const struct sp_showing *s, s64 array)
{
	u32 count = 0;

	while (count < MOST_VARIABLES_COUNTED && pointer_at(s, array, count) && !s->c->failure)
		count++;
	if (count == MOST_VARIABLES_COUNTED)
		sp_show(s, "[/* %d vars or more */]", SP_NUMBER(count));
	else
		sp_show(s, count == 1 ? "[/* %d var */]" : "[/* %d vars */]", SP_NUMBER(count));
}
