/* The arguments of a netfilter probe, as in module/events/packet.h. */
#ifndef SP_BPF_PACKET_H
#define SP_BPF_PACKET_H

#include "bpf/events/arguments.h"
#include "bpf/tasks/task.h"

enum { SP_PACKET_HOOK, SP_PACKET_BUFFER, SP_PACKET_IN, SP_PACKET_OUT, SP_PACKET_VERDICT };
enum { SP_DROP, SP_ACCEPT };

/* The context points to a struct nf_hook_state, and then to the buffer. */
sp_inline void sp_begin_packet(struct sp_scratch *c, void *context, u64 hook_at, u64 in_at, u64 out_at)
{
	u64 state = sp_member(c, (u64)context, 8);

	SP_ARGUMENT(SP_PACKET_BUFFER) = (u64)((void **)context)[1];
	SP_ARGUMENT(SP_PACKET_HOOK) = sp_member(c, state + hook_at, 1);
	SP_ARGUMENT(SP_PACKET_IN) = sp_member(c, state + in_at, 8);
	SP_ARGUMENT(SP_PACKET_OUT) = sp_member(c, state + out_at, 8);
	SP_ARGUMENT(SP_PACKET_VERDICT) = SP_ACCEPT;
}

sp_inline void sp_set_verdict(struct sp_scratch *c, u32 verdict)
{
	if (verdict == SP_DROP || verdict == SP_ACCEPT)
		SP_ARGUMENT(SP_PACKET_VERDICT) = verdict;
	else
		sp_fail(c, SP_RARE_VERDICT, verdict);
}

sp_inline int sp_verdict(struct sp_scratch *c)
{
	return SP_ARGUMENT(SP_PACKET_VERDICT) & SP_ACCEPT;
}

/* At every hook of IPv4 and IPv6, the buffer's data starts with that protocol's header. */
sp_inline s64 sp_packet_address(struct sp_scratch *c, s64 offset, u64 data_at)
{
	return sp_member(c, SP_ARGUMENT(SP_PACKET_BUFFER) + data_at, 8) + offset;
}

#endif
