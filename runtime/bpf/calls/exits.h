/* Tells the runner when threads may have left records of calls behind: see loader/user/stale_calls.c. */
#ifndef SP_BPF_EXITS_H
#define SP_BPF_EXITS_H

#include "bpf/calls/saved.h"

sp_section("raw_tracepoint") int sp_count_exits(sp_unused void *arguments)
{
	struct sp_scratch *c = sp_entry_of(&sp_scratch_map, 0);

	if (!c || ++*sp_word(c, SP_WORD_EXITS) & (SP_EXITS_BETWEEN_SWEEPS - 1))
		return 0;
	/* Without a ring buffer, the runner polls. */
#if SP_HAS_RING_BUFFER
	bpf_ringbuf_output(&sp_output, &(struct sp_bpf_batch){ 0, SP_BATCH_RECORDS },
			   sizeof(struct sp_bpf_batch), BPF_RB_FORCE_WAKEUP);
#endif
	return 0;
}

#endif
