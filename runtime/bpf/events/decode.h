/* Showing the arguments of system calls, as core/syscalls/ does. Their tables are among the literals. */
#ifndef SP_BPF_DECODE_H
#define SP_BPF_DECODE_H

#include "bpf/events/decode_sockets.h"
#include "bpf/events/decode_structures.h"

#define SP_CREATING_FLAGS 0x400040

/* Only the functions that the script's styles have are compiled in. */
#define sp_is(style, name) (SP_SHOWS_##name && (style)->function == SP_SHOWS_##name)

/* `at` is the offset of a struct sp_style. */
sp_inline s64 sp_show(struct sp_scratch *c, u64 to, u64 at, s64 value, s64 neighbour)
{
	volatile struct sp_style *style = sp_at(c, at);
	u64 length = sp_text(c, to)->length;

	if (sp_is(style, NUMBER) || (sp_is(style, OPTION) && (s32)neighbour == SP_SOCKET_LEVEL) ||
	    (sp_is(style, PROTOCOL) && sp_has_ip(neighbour)))
		SP_CALL(sp_show_number, to, at, value);
	else if (sp_is(style, OPTION) || sp_is(style, PROTOCOL))
		sp_show_integer(c, to, value, 'd');
	else if (sp_is(style, NEW_MODE) && (neighbour & SP_CREATING_FLAGS))
		SP_CALL(sp_put_integer, to, value, SP_HOW('o', '#', 0, SP_NO_PRECISION));
	else if (sp_is(style, STRING))
		SP_CALL(sp_show_quoted, to, value, -1);
	else if (sp_is(style, BYTES))
		SP_CALL(sp_show_quoted, to, value, neighbour < 0 ? SP_MOST_BYTES_SHOWN + 1 : neighbour);
	else if (sp_is(style, STRINGS))
		sp_show_strings(c, to, value, style->word_size);
	else if (sp_is(style, ENVIRONMENT))
		SP_CALL(sp_show_environment, to, value, style->word_size);
	else if (sp_is(style, TIMESPEC) || sp_is(style, TIMESPECS))
		SP_CALL(sp_show_times, to, value, style->word_size, 9 | sp_is(style, TIMESPECS) << 4);
	else if (sp_is(style, TIMEVAL) || sp_is(style, TIMEVALS))
		SP_CALL(sp_show_times, to, value, style->word_size, 6 | sp_is(style, TIMEVALS) << 4);
	else if (sp_is(style, RLIMIT))
		SP_CALL(sp_show_rlimit, to, value, style->word_size);
	else if (sp_is(style, SIGSET))
		sp_show_sigset(c, to, at, value);
	else if (sp_is(style, SIGACTION))
		sp_show_sigaction(c, to, at, value, style->word_size);
	else if (sp_is(style, SOCKADDR))
		sp_show_sockaddr(c, to, at, value, neighbour);
	else if (sp_is(style, SOCKADDR_FAMILY))
		SP_CALL(sp_show_number, to, at, sp_family_of(c, value));
	else if (sp_is(style, SOCKADDR_IP))
		SP_CALL(sp_show_ip, to, value);
	else if (sp_is(style, SOCKADDR_PORT) && sp_has_ip(sp_family_of(c, value)))
		sp_show_integer(c, to, sp_port_of(c, value), 'd');
	else if (sp_is(style, SOCKADDR_FLOW) && sp_family_of(c, value) == SP_INET6)
		sp_show_integer(c, to, __builtin_bswap32(sp_read_user(c, value + SP_FLOW, 4)), 'd');
	else if (sp_is(style, SOCKADDR_SCOPE) && sp_family_of(c, value) == SP_INET6 &&
		 (s32)neighbour > SP_SCOPE)
		sp_show_integer(c, to, sp_read_user(c, value + SP_SCOPE, 4), 'd');
	sp_show_address_instead(c, to, length, value);
	return 0;
}

SP_SUBPROGRAM(sp_show, a, b, d, e)

sp_inline void sp_decode_with(struct sp_scratch *c, u64 to, u64 style, s64 value, s64 neighbour)
{
	sp_truncate(c, to, 0);
	SP_CALL(sp_show, to, SP_LITERALS_AT + style, value, neighbour);
}

/* One of 0 bits ends a signature. */
struct sp_parameter {
	u8 bits;
	u8 is_signed;
	u8 is_pair;
	u8 slot;
	u32 neighbour;
	u64 style;
};

sp_inline s64 sp_show_parameter(struct sp_scratch *c, u64 to, u64 at)
{
	volatile struct sp_parameter *each = sp_at(c, at);
	u64 before = sp_text(c, to)->length, spare = (64 - each->bits) & 63, start;
	u64 value = SP_ARGUMENT(each->slot);

	if (!each->bits)
		return true;
	if (each->is_pair)
		value |= SP_ARGUMENT(each->slot + 1) << 32;
	else
		value = each->is_signed ? (u64)((s64)(value << spare) >> spare) : value << spare >> spare;
	if (before)
		SP_ADD(to, ", ");
	start = sp_text(c, to)->length;
	SP_CALL(sp_show, to, SP_LITERALS_AT + each->style, value, SP_ARGUMENT(each->neighbour));
	if (sp_text(c, to)->length == start)
		sp_truncate(c, to, before);
	return c->failure;
}

SP_SUBPROGRAM(sp_show_parameter, a, b)

sp_inline void sp_syscall_arguments(struct sp_scratch *c, u64 to)
{
	sp_truncate(c, to, 0);
	sp_rolled for (u64 i = 0; i < SP_CALL_ARGUMENTS; i++)
		if (SP_CALL(sp_show_parameter, to, SP_LITERALS_AT + SP_ARGUMENT(SP_CALL_SIGNATURE) +
						   i * sizeof(struct sp_parameter)))
			break;
}

#endif
