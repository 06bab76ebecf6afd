/* The times, limits and signal sets that system calls take by address. */
#include "core/syscalls/decode.h"
#include "core/values/buffer.h"
#include "core/values/format.h"
#include "core/memory/memory.h"

#define SIGNALS 64

static s64 word_at(const struct sp_showing *s, s64 address, u32 index)
{
	return sp_read_user(s->c, address + index * s->style->word_size, s->style->word_size);
}

static void show_times(const struct sp_showing *s, s64 address, u32 count, const char *format)
{
	for (u32 i = 0; i < count && !s->c->failure; i++) {
		s64 seconds = word_at(s, address, 2 * i);
		/* A 32-bit program may leave anything in the upper half of this. */
		s32 fraction = word_at(s, address, 2 * i + 1);

		sp_append(s->text, i ? SP_LITERAL(", ") : SP_LITERAL("["));
		sp_show(s, format, SP_NUMBER(s->style->word_size == 4 ? (s32)seconds : seconds),
			SP_NUMBER(fraction));
	}
	sp_append(s->text, SP_LITERAL("]"));
}

void sp_show_timespec(const struct sp_showing *s, s64 address)
{
	show_times(s, address, 1, "%d.%09d");
}

void sp_show_timespecs(const struct sp_showing *s, s64 address)
{
	show_times(s, address, 2, "%d.%09d");
}

void sp_show_timeval(const struct sp_showing *s, s64 address)
{
	show_times(s, address, 1, "%d.%06d");
}

void sp_show_timevals(const struct sp_showing *s, s64 address)
{
	show_times(s, address, 2, "%d.%06d");
}

void sp_show_rlimit(const struct sp_showing *s, s64 address)
{
	u64 infinity = ~0ULL >> (64 - 8 * s->style->word_size);

	for (u32 i = 0; i < 2; i++) {
		u64 limit = word_at(s, address, i);

		sp_append(s->text, i ? SP_LITERAL(", ") : SP_LITERAL("["));
		sp_show(s, limit == infinity ? "RLIM_INFINITY" : "%u", SP_NUMBER(limit));
	}
	sp_append(s->text, SP_LITERAL("]"));
}

/* A set that has most signals is shown by those that it lacks. */
void sp_show_sigset(const struct sp_showing *s, s64 address)
{
	u64 set = sp_read_user(s->c, address, sizeof(set));
	u32 members = 0;

	for (u64 rest = set; rest; rest &= rest - 1)
		members++;
	sp_append(s->text, members > SIGNALS / 2 ? SP_LITERAL("~[") : SP_LITERAL("["));
	if (members > SIGNALS / 2)
		set = ~set;
	for (u32 signal = 1; set; signal++, set >>= 1) {
		if (!(set & 1))
			continue;
		sp_show_number(s, signal);
		if (set > 1)
			sp_append(s->text, SP_LITERAL("|"));
	}
	sp_append(s->text, SP_LITERAL("]"));
}

/* The handler alone is in the same place in every version of the structure. */
void sp_show_sigaction(const struct sp_showing *s, s64 address)
{
	s64 handler = word_at(s, address, 0);

	sp_append(s->text, SP_LITERAL("{"));
	sp_show_number(s, handler);
	sp_append(s->text, SP_LITERAL(", ...}"));
}
