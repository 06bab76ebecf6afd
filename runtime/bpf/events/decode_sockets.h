/* The addresses that the socket calls take. */
#ifndef SP_BPF_DECODE_SOCKETS_H
#define SP_BPF_DECODE_SOCKETS_H

#include "bpf/events/decode_values.h"

enum { SP_UNIX = 1, SP_INET = 2, SP_INET6 = 10, SP_SOCKET_LEVEL = 1, SP_LONGEST_PATH = 108 };
enum { SP_PORT = 2, SP_PATH = 2, SP_INET_ADDRESS = 4, SP_FLOW = 4, SP_INET6_ADDRESS = 8, SP_SCOPE = 24 };

#define sp_family_of(c, address) sp_read_user(c, address, 2)
#define sp_port_of(c, address) __builtin_bswap16(sp_read_user(c, (address) + SP_PORT, 2))

sp_inline bool sp_has_ip(s32 family)
{
	return family == SP_INET || family == SP_INET6;
}

/* SP_SHOWING->set has a bit for each group that is left out. */
sp_inline s64 sp_show_ipv6_group(struct sp_scratch *c, u64 to, s64 address, u64 index)
{
	bool is_after_gap = SP_SHOWING->set << 1 >> index & 1;

	if (SP_SHOWING->set >> index & 1) {
		if (!is_after_gap)
			SP_ADD(to, "::");
		return 0;
	}
	if (index && !is_after_gap)
		SP_ADD(to, ":");
	sp_show_integer(c, to, __builtin_bswap16(sp_read_user(c, address + 2 * index, 2)), 'x');
	return 0;
}

/* The first longest run of two or more groups of zeros, as bits. */
sp_inline u64 sp_ipv6_gap(struct sp_scratch *c, s64 address)
{
	u64 starts = 0, gap = 0;

	sp_unrolled for (u64 half = 0; half < 2; half++) {
		u64 groups = sp_read_user(c, address + 8 * half, 8);

		sp_unrolled for (u64 i = 0; i < 4; i++)
			starts |= sp_sign_mask((groups >> 16 * i & 0xffff) - 1) & 1 << (4 * half + i);
	}
	sp_unrolled for (u64 length = 2; length <= 8; length++) {
		starts &= starts >> 1;
		gap ^= (gap ^ (starts & -starts) * ((1 << length) - 1)) & sp_sign_mask(-starts);
	}
	return gap;
}

sp_inline s64 sp_show_ip(struct sp_scratch *c, u64 to, s64 address)
{
	u64 family = sp_family_of(c, address);

	if (family == SP_INET6) {
		SP_SHOWING->set = sp_ipv6_gap(c, address + SP_INET6_ADDRESS);
		sp_rolled for (u64 i = 0; i < 8; i++)
			sp_show_ipv6_group(c, to, address + SP_INET6_ADDRESS, i);
	}
	sp_rolled for (u64 i = 0; family == SP_INET && i < 4; i++) {
		if (i)
			SP_ADD(to, ".");
		sp_show_integer(c, to, sp_read_user(c, address + SP_INET_ADDRESS + i, 1), 'd');
	}
	return 0;
}

SP_SUBPROGRAM(sp_show_ip, a, b)

/* What sp_show_quoted() must take: a path need not end with a NUL, and an abstract name starts with one. */
sp_inline s64 sp_path_size(struct sp_scratch *c, s64 path, s64 room)
{
	s64 length;

	sp_user_string(c, SP_QUOTED_AT, path, sp_least(room, SP_LONGEST_PATH));
	length = sp_text(c, SP_QUOTED_AT)->length;
	return !length ? room : length < room ? -1 : length;
}

SP_SUBPROGRAM(sp_path_size, a, b)

sp_inline void sp_show_sockaddr(struct sp_scratch *c, u64 to, u64 style, s64 address, s32 size)
{
	SP_ADD(to, "{");
	SP_CALL(sp_show_number, to, style, sp_family_of(c, address));
	if (sp_family_of(c, address) == SP_UNIX && size > SP_PATH) {
		s64 count = SP_CALL(sp_path_size, address + SP_PATH, size - SP_PATH);

		SP_ADD(to, ", ");
		SP_CALL(sp_show_quoted, to, address + SP_PATH, count);
	} else if (sp_has_ip(sp_family_of(c, address))) {
		SP_ADD(to, ", ");
		SP_CALL(sp_show_ip, to, address);
		SP_ADD(to, ", ");
		sp_show_integer(c, to, sp_port_of(c, address), 'd');
	}
	SP_ADD(to, "}");
}

#endif
