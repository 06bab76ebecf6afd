/*
 * The records of calls in progress, of which the runner frees those that will never return.
 *
 *   sp_saved  a hash from struct sp_call to its @entry values
 *   sp_entry_slots  an array that the runner maps. Each entry starts with a struct sp_slot_header
 */
#ifndef SP_BPF_CALL_PROTOCOL_H
#define SP_BPF_CALL_PROTOCOL_H

#include "bpf/maps/scatter.h"

#define SP_ENTRY_SLOT_BITS 11
/* This goes with the site of a call in user space. */
#define SP_IS_USERS (1ULL << 31)
/* The runner is woken each time that this many threads have exited. */
#define SP_EXITS_BETWEEN_SWEEPS 64

/* The stack pointer; and the site, above the ID of the thread or, in user space, the process. */
struct sp_call {
	u64 words[2];
};

struct sp_slot_header {
	u64 calls;	/* that have this slot, be they in it or in the hash */
	/*
	 * Zeros if it is free. One word or the other belongs to a single thread, which therefore
	 * never takes a half-written call for its own.
	 */
	u64 call[2];
};

#define sp_entry_slot_number(call) \
	(sp_scatter((call)->words[0] + sp_scatter((call)->words[1])) >> (64 - SP_ENTRY_SLOT_BITS))

#endif
