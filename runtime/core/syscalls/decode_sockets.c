/* The arguments of the socket calls. An address has its length as its neighbour. */
#include "core/syscalls/decode.h"
#include "core/values/buffer.h"
#include "core/values/format.h"
#include "core/memory/memory.h"

enum { UNIX = 1, INET = 2, INET6 = 10 };
enum { PORT = 2, INET_ADDRESS = 4, FLOW = 4, INET6_ADDRESS = 8, SCOPE = 24, PATH = 2 };

#define SOCKET_LEVEL 1
#define LONGEST_PATH 108

/* The names are those of SOL_SOCKET. */
void sp_show_option(const struct sp_showing *s, s64 option)
{
	if ((s32)s->neighbour == SOCKET_LEVEL)
		sp_show_number(s, option);
	else
		sp_show(s, "%d", SP_NUMBER(option));
}

void sp_show_protocol(const struct sp_showing *s, s64 protocol)
{
	if ((s32)s->neighbour == INET || (s32)s->neighbour == INET6)
		sp_show_number(s, protocol);
	else
		sp_show(s, "%d", SP_NUMBER(protocol));
}

static u32 family_of(const struct sp_showing *s, s64 address)
{
	return sp_read_user(s->c, address, 2);
}

static u32 big_endian_at(const struct sp_showing *s, s64 address, u32 size)
{
	u32 value = 0;

	for (u32 bytes = sp_read_user(s->c, address, size); size; size--, bytes >>= 8)
		value = value << 8 | (bytes & 0xff);
	return value;
}

void sp_show_sockaddr_family(const struct sp_showing *s, s64 address)
{
	sp_show_number(s, family_of(s, address));
}

/* As RFC 5952 has it: the first longest run of two or more zeros is left out. */
static void show_ipv6(const struct sp_showing *s, s64 address)
{
	u32 groups[8], gap = 8, gap_length = 1;

	for (u32 i = 0, zeros = 0; i < 8; i++) {
		groups[i] = big_endian_at(s, address + 2 * i, 2);
		zeros = groups[i] ? 0 : zeros + 1;
		if (zeros > gap_length) {
			gap = i + 1 - zeros;
			gap_length = zeros;
		}
	}
	for (u32 i = 0; i < 8; i++) {
		if (i == gap)
			sp_append(s->text, SP_LITERAL("::"));
		else if (i < gap || i >= gap + gap_length)
			sp_show(s, i && i != gap + gap_length ? ":%x" : "%x", SP_NUMBER(groups[i]));
	}
}

void sp_show_sockaddr_ip(const struct sp_showing *s, s64 address)
{
	u32 family = family_of(s, address);

	if (family == INET6)
		show_ipv6(s, address + INET6_ADDRESS);
	for (u32 i = 0; family == INET && i < 4; i++)
		sp_show(s, i ? ".%d" : "%d", SP_NUMBER(big_endian_at(s, address + INET_ADDRESS + i, 1)));
}

void sp_show_sockaddr_port(const struct sp_showing *s, s64 address)
{
	u32 family = family_of(s, address);

	if (family == INET || family == INET6)
		sp_show(s, "%d", SP_NUMBER(big_endian_at(s, address + PORT, 2)));
}

void sp_show_sockaddr_flow(const struct sp_showing *s, s64 address)
{
	if (family_of(s, address) == INET6)
		sp_show(s, "%d", SP_NUMBER(big_endian_at(s, address + FLOW, 4)));
}

void sp_show_sockaddr_scope(const struct sp_showing *s, s64 address)
{
	if (family_of(s, address) == INET6 && (s32)s->neighbour > SCOPE)
		sp_show(s, "%d", SP_NUMBER(sp_read_user(s->c, address + SCOPE, 4)));
}

/* A path need not end with a NUL, and an abstract name starts with one. */
static void show_path(const struct sp_showing *s, s64 path, s32 room)
{
	s32 length = 0;

	while (length < room && length < LONGEST_PATH && sp_read_user(s->c, path + length, 1))
		length++;
	sp_show_quoted(s, path, !length ? room : length < room ? -1 : length);
}

void sp_show_sockaddr(const struct sp_showing *s, s64 address)
{
	u32 family = family_of(s, address);

	sp_append(s->text, SP_LITERAL("{"));
	sp_show_number(s, family);
	if (family == UNIX && (s32)s->neighbour > PATH) {
		sp_append(s->text, SP_LITERAL(", "));
		show_path(s, address + PATH, s->neighbour - PATH);
	} else if (family == INET || family == INET6) {
		sp_append(s->text, SP_LITERAL(", "));
		sp_show_sockaddr_ip(s, address);
		sp_append(s->text, SP_LITERAL(", "));
		sp_show_sockaddr_port(s, address);
	}
	sp_append(s->text, SP_LITERAL("}"));
}
