/*
 * A packet's bytes. Only the program's own function can ask the kernel for them, so it copies the
 * first SP_PACKET_ROOM into the scratch area, as a string that may hold NULs.
 */
#ifndef SP_BPF_PACKET_CONTENTS_H
#define SP_BPF_PACKET_CONTENTS_H

#include "bpf/events/packet.h"

#define SP_PACKET_LENGTH SP_ARGUMENT(SP_PACKET_VERDICT + 1)

/* libbpf matches these with the kernel's by their kinds alone. */
struct __sk_buff { u32 len; };
struct bpf_dynptr { u64 opaque[2]; };

extern int bpf_dynptr_from_skb(struct __sk_buff *buffer, u64 flags, struct bpf_dynptr *view)
	__attribute__((__section__(".ksyms")));
SP_HELPER(201, int, dynptr_read, void *to, u64 size, struct bpf_dynptr *view, u32 offset, u64 flags);

sp_inline void sp_copy_packet(struct sp_scratch *c, void *context, u64 length_at)
{
	struct sp_bpf_text *copy = sp_text(c, SP_PACKET_AT);
	u64 length = sp_member(c, SP_ARGUMENT(SP_PACKET_BUFFER) + length_at, sizeof(u32));
	struct bpf_dynptr view;

	SP_PACKET_LENGTH = length;
	length = sp_masked(sp_least(length, SP_PACKET_ROOM), SP_PACKET_ROOM);
	bpf_dynptr_from_skb(((struct __sk_buff **)context)[1], 0, &view);
	copy->length = bpf_dynptr_read(copy->text, length, &view, 0, 0) ? 0 : length;
	sp_put_unaligned(copy->text + length, 0);
}

sp_inline s64 sp_packet_number(struct sp_scratch *c, u64 offset, u64 size)
{
	if (offset + size > (u64)SP_PACKET_LENGTH)
		return 0;
	if (offset + size > sp_text(c, SP_PACKET_AT)->length)
		sp_fail(c, SP_DEEP_HEADER, offset);
	return __builtin_bswap64(SP_LONG(SP_PACKET_AT + 8 + offset)) >> (64 - 8 * size);
}

#endif
