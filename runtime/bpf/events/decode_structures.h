/* The times, limits and signal sets that system calls take by address. */
#ifndef SP_BPF_DECODE_STRUCTURES_H
#define SP_BPF_DECODE_STRUCTURES_H

#include "bpf/events/decode_values.h"

#define SP_SIGNALS 64

sp_inline void sp_show_time(struct sp_scratch *c, u64 to, s64 address, u64 word_size, u64 digits)
{
	s64 seconds = sp_read_user(c, address, word_size);

	sp_show_integer(c, to, word_size == 4 ? (s32)seconds : seconds, 'd');
	SP_ADD(to, ".");
	SP_CALL(sp_put_integer, to, (s32)sp_read_user(c, address + word_size, 4),
		SP_HOW('d', '0', digits, SP_NO_PRECISION));
}

/* `shape` has the digits of a fraction, and above those four bits whether there are two times. */
sp_inline s64 sp_show_times(struct sp_scratch *c, u64 to, s64 address, u64 word_size, u64 shape)
{
	SP_ADD(to, "[");
	sp_show_time(c, to, address, word_size, shape & 15);
	if (shape >> 4) {
		SP_ADD(to, ", ");
		sp_show_time(c, to, address + 2 * word_size, word_size, shape & 15);
	}
	SP_ADD(to, "]");
	return 0;
}

SP_SUBPROGRAM(sp_show_times, a, b, d, e)

sp_inline void sp_show_limit(struct sp_scratch *c, u64 to, s64 address, u64 word_size)
{
	u64 limit = sp_read_user(c, address, word_size);

	if (limit != (word_size == 4 ? ~0U : ~0ULL))
		return sp_show_integer(c, to, limit, 'u');
	SP_ADD(to, "RLIM_");
	SP_ADD(to, "INFINITY");
}

sp_inline s64 sp_show_rlimit(struct sp_scratch *c, u64 to, s64 address, u64 word_size)
{
	SP_ADD(to, "[");
	sp_show_limit(c, to, address, word_size);
	SP_ADD(to, ", ");
	sp_show_limit(c, to, address + word_size, word_size);
	SP_ADD(to, "]");
	return 0;
}

SP_SUBPROGRAM(sp_show_rlimit, a, b, d)

/* Takes the lowest signal out of the set, and returns its number. */
sp_inline s64 sp_next_signal(struct sp_scratch *c, u64 to)
{
	u64 set = SP_SHOWING->set;

	if (SP_SHOWING->count++)
		SP_ADD(to, "|");
	SP_SHOWING->set = set & (set - 1);
	return __builtin_popcountll(set ^ (set - 1));
}

SP_SUBPROGRAM(sp_next_signal, a)

sp_inline void sp_show_sigset(struct sp_scratch *c, u64 to, u64 style, s64 address)
{
	SP_SHOWING->set = sp_read_user(c, address, sizeof(u64));
	SP_SHOWING->count = 0;
	if (__builtin_popcountll(SP_SHOWING->set) > SP_SIGNALS / 2) {
		SP_ADD(to, "~");
		SP_SHOWING->set = ~SP_SHOWING->set;
	}
	SP_ADD(to, "[");
	sp_rolled for (u64 i = 0; i < SP_SIGNALS / 2 && SP_SHOWING->set; i++) {
		s64 signal = SP_CALL(sp_next_signal, to);

		SP_CALL(sp_show_number, to, style, signal);
	}
	SP_ADD(to, "]");
}

sp_inline void sp_show_sigaction(struct sp_scratch *c, u64 to, u64 style, s64 address, u64 word_size)
{
	SP_ADD(to, "{");
	SP_CALL(sp_show_number, to, style, sp_read_user(c, address, word_size));
	SP_ADD(to, ", ...}");
}

#endif
