/*
 * The @entry values of the calls in progress. A call is known by its stack pointer, so one whose
 * entry or return was missed cannot lend its values to another.
 */
#ifndef SP_BPF_SAVED_H
#define SP_BPF_SAVED_H

#include "bpf/calls/call_protocol.h"
#include "bpf/handler.h"

SP_MAP(sp_saved, SP_HASH, sizeof(struct sp_call), SP_SAVED_SIZE, SP_MOST_CALLS);

sp_inline bool sp_copy_from_hash(struct sp_call *call, void *values)
{
	void *saved = bpf_map_lookup_elem(&sp_saved, call);

	if (saved)
		sp_copy_words(values, saved, SP_SAVED_SIZE);
	return saved;
}

#if SP_HAS_ENTRY_SLOTS
#include "bpf/calls/entry_slots.h"
#else
#define sp_find_call(call) bpf_map_lookup_elem(&sp_saved, call)

sp_inline bool sp_keep_call(struct sp_call *call, const void *values)
{
	return !bpf_map_update_elem(&sp_saved, call, values, BPF_ANY);
}

sp_inline bool sp_take_call(struct sp_call *call, void *values)
{
	if (!sp_copy_from_hash(call, values))
		return false;
	bpf_map_delete_elem(&sp_saved, call);
	return true;
}
#endif

sp_inline struct sp_call *sp_name_call(struct sp_scratch *c, u64 place, u32 thread, u64 site)
{
	struct sp_call *call = (void *)c->work;

	*call = (struct sp_call){ { place, site << 32 | thread } };
	return call;
}

/* As a number. */
sp_inline u64 sp_context_address(struct sp_scratch *c, void *context)
{
	c->context = (u64)context;
	return sp_kernel_word(*(volatile u64 *)&c->context);
}

#define sp_this_call(c, stack_pointer) \
	sp_name_call(c, stack_pointer, bpf_get_current_pid_tgid(), c->site)

/* False if there is no room. */
sp_inline bool sp_save_call(struct sp_scratch *c, struct sp_call *call)
{
	if (!sp_unlikely(c->failure))
		return sp_keep_call(call, sp_at(c, SP_SAVED_AT));
	sp_take_call(call, sp_at(c, SP_SAVED_AT));
	return true;
}

/* The stack pointer at the entry was that of `call` plus fewer than `tries` times `step`. */
sp_inline bool sp_recall_call(struct sp_scratch *c, struct sp_call *call, u64 tries, u64 step)
{
	sp_unrolled for (u64 i = 0; i < tries; i++) {
		if (sp_take_call(call, sp_at(c, SP_SAVED_AT)))
			return true;
		call->words[0] += step;
	}
	return false;
}

/* These are for kernel functions. Once the runner has dropped records, misses show at the return. */

sp_inline void sp_save(struct sp_scratch *c, u64 stack_pointer)
{
	if (!sp_save_call(c, sp_this_call(c, stack_pointer)))
		c->counts.missed += 1 - *sp_word(c, SP_WORD_HAS_FORGOTTEN_CALLS);
}

sp_inline bool sp_recall(struct sp_scratch *c, u64 stack_pointer, u64 tries, u64 step)
{
	if (sp_recall_call(c, sp_this_call(c, stack_pointer), tries, step))
		return true;
	c->counts.missed += *sp_word(c, SP_WORD_HAS_FORGOTTEN_CALLS);
	return false;
}

#endif
