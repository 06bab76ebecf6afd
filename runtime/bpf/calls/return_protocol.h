/*
 * How handlers have the runner probe a return address.
 *
 *   sp_return_addresses  a hash from struct sp_return_request to enum sp_placing, as a u32
 *   sp_unseen            a per-CPU array of one struct sp_unseen_returns
 */
#ifndef SP_BPF_RETURN_PROTOCOL_H
#define SP_BPF_RETURN_PROTOCOL_H

#include "bpf/protocol.h"
#include "core/sites/user_roles.h"

struct sp_return_request {
	u64 address;
	u32 process;
	u32 site;
	u64 level;	/* each call in a circle of tail calls needs a probe of its own */
};

struct sp_return_batch {
	struct sp_bpf_batch batch;
	struct sp_return_request request;
};

/* SP_PLACED comes with the probe's distance from the address added. */
enum sp_placing { SP_UNASKED, SP_REQUESTED, SP_REFUSED, SP_PLACED };

struct sp_unseen_returns {
	s64 count;
	u64 site;
};

#endif
