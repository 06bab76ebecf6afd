#include "core/stacks/backtrace.h"
#include "core/output.h"
#include "core/values/text_sink.h"

#define CHUNK 256

struct search {
	struct sp_walk walk;
	s64 depth;
	u64 address;
};

struct listing {
	struct sp_walk walk;
	struct sp_trace trace;
	struct sp_sink *sink;
	s64 count, most;
};

struct spelling {
	struct listing listing;
	struct sp_text_sink out;
	u32 whole;	/* the length up to the last frame that fitted */
};

struct printer {
	struct sp_sink sink;
	struct sp_context *c;
	u32 length;
	char text[CHUNK];
};

static bool seek(struct sp_walk *walk, u64 address, sp_unused bool follows_call)
{
	struct search *search = (struct search *)walk;

	if (!search->depth)
		search->address = address;
	return search->depth--;
}

s64 sp_frame_at(struct sp_context *c, sp_walker walker, s64 depth)
{
	struct search search = { { c, .visit = seek }, .depth = depth };

	if (depth >= 0 && depth < sp_limits.maxbacktrace)
		walker(&search.walk);
	return search.address;
}

/* Profiles do this at every hit, so it does without a format. */
void sp_spell_number(struct sp_sink *sink, u64 number)
{
	char text[sizeof("0x0123456789abcdef")];
	u32 at = sizeof(text);

	text[--at] = ' ';
	do
		text[--at] = "0123456789abcdef"[number & 0xf];
	while (number >>= 4);
	text[--at] = 'x';
	text[--at] = '0';
	sink->write(sink, text + at, sizeof(text) - at);
}

static bool list_frame(struct sp_walk *walk, u64 address, bool follows_call)
{
	struct listing *listing = (struct listing *)walk;

	if (listing->trace.namer) {
		struct sp_name name = { .address = address, .follows_call = follows_call };

		if (walk->image)
			sp_name_in_image(walk->image, walk->bias, &name);
		else
			listing->trace.namer(walk->c, &name);
		sp_spell_name(listing->sink, &name, listing->trace.style);
		listing->sink->write(listing->sink, "\n", 1);
	} else {
		sp_spell_number(listing->sink, address);
	}
	return ++listing->count != listing->most;
}

static s64 most_frames(struct sp_trace trace, s64 count)
{
	bool is_bounded = trace.walker == sp_walk_list || (u64)count < (u64)sp_limits.maxbacktrace;

	return is_bounded ? count : sp_limits.maxbacktrace;
}

static bool spell_frame(struct sp_walk *walk, u64 address, bool follows_call)
{
	struct spelling *spelling = (struct spelling *)walk;
	bool wants_more = list_frame(walk, address, follows_call);

	if (spelling->out.length >= spelling->out.size)
		return false;
	spelling->whole = spelling->out.length;
	return wants_more;
}

void sp_spell_trace(struct sp_context *c, struct sp_buffer *text, struct sp_trace trace, s64 count)
{
	struct spelling spelling = {
		.listing = { { c, spell_frame, .origin = trace.origin }, trace, &spelling.out.sink, 0,
			     most_frames(trace, count) },
		.out = sp_text_sink(text->text, sp_script.max_string),
	};

	if (count)
		trace.walker(&spelling.listing.walk);
	sp_truncate(text, spelling.whole);
}

static void flush(struct printer *printer)
{
	const union sp_value text = { .string = { printer->text, printer->length } };

	if (printer->length)
		sp_record(printer->c, SP_RECORD_TEXT, "s", &text);
	printer->length = 0;
}

static bool print(struct sp_sink *sink, const char *text, u32 length)
{
	struct printer *printer = (struct printer *)sink;

	while (length--) {
		printer->text[printer->length++] = *text++;
		if (printer->length == CHUNK)
			flush(printer);
	}
	return true;
}

s64 sp_print_walk(struct sp_context *c, struct sp_trace trace, u64 *end)
{
	struct printer printer = { .sink = { print }, .c = c };
	struct listing listing = {
		{ c, list_frame, .origin = trace.origin, .end = end }, trace, &printer.sink, 0,
		most_frames(trace, SP_ALL_FRAMES),
	};

	trace.walker(&listing.walk);
	flush(&printer);
	return listing.count;
}

void sp_spell_address(struct sp_context *c, struct sp_buffer *text, sp_namer namer, s64 address,
		      enum sp_name_style style)
{
	struct sp_text_sink out = sp_text_sink(text->text, sp_script.max_string);
	struct sp_name name = { .address = address };

	namer(c, &name);
	sp_spell_name(&out.sink, &name, style);
	text->length = sp_terminate(&out);
}

static int digit_of(char character)
{
	if (character >= '0' && character <= '9')
		return character - '0';
	character |= 'a' - 'A';
	return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

/* As in a backtrace, all but the first are taken for return addresses. */
void sp_walk_list(struct sp_walk *walk)
{
	const char *at = ((const struct sp_str *)walk->origin)->text;

	for (bool follows_call = false;; follows_call = true) {
		u64 address = 0;

		while (*at == ' ' || *at == '\n')
			at++;
		if (at[0] == '0' && at[1] == 'x')
			at += 2;
		if (digit_of(*at) < 0)
			return;
		while (digit_of(*at) >= 0)
			address = address << 4 | digit_of(*at++);
		if (!walk->visit(walk, address, follows_call))
			return;
	}
}
