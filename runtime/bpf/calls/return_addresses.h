/* A call that goes on in unknown code has the runner probe its return address. */
#ifndef SP_BPF_RETURN_ADDRESSES_H
#define SP_BPF_RETURN_ADDRESSES_H

#include "bpf/calls/user_calls.h"

#define SP_MOST_RETURN_ADDRESSES 8192

SP_MAP(sp_return_addresses, SP_LRU_HASH, sizeof(struct sp_return_request), sizeof(u32),
       SP_MOST_RETURN_ADDRESSES);

/* An answer that was lost is asked for again. */
sp_inline u32 sp_placing_of(struct sp_return_request *request)
{
	volatile u32 *placing = bpf_map_lookup_elem(&sp_return_addresses, request);

	return placing ? *placing : SP_UNASKED;
}

/* The process may have mapped another file there since the runner answered. */
sp_inline bool sp_has_breakpoint(u64 address)
{
	u32 instruction = 0;

	bpf_probe_read_user(&instruction, SP_BREAKPOINT_SIZE, address);
	return instruction == SP_BREAKPOINT;
}

sp_inline void sp_ask_runner(sp_unused void *context, struct sp_return_batch *message)
{
	u32 placing = SP_REQUESTED;
	int error;

	bpf_map_update_elem(&sp_return_addresses, &message->request, &placing, BPF_ANY);
#if SP_HAS_RING_BUFFER
	error = bpf_ringbuf_output(&sp_output, message, sizeof(*message), BPF_RB_FORCE_WAKEUP);
#else
	error = bpf_perf_event_output(context, &sp_output, BPF_F_CURRENT_CPU, message, sizeof(*message));
#endif
	if (error)
		bpf_map_delete_elem(&sp_return_addresses, &message->request);
}

#if SP_WAITS_FOR_RUNNER
struct sp_wait {
	struct sp_return_request request;
	u64 deadline_ns;
};

/* Reading another task's memory is the one helper that lets other tasks run on any kernel. */
static long sp_wait_a_little(sp_unused u64 iteration, struct sp_wait *wait)
{
	u8 byte;

	bpf_copy_from_user_task(&byte, 1, wait->request.address, bpf_get_current_task_btf(), 0);
	if (bpf_ktime_get_ns() > wait->deadline_ns)
		sp_words[SP_WORD_RUNNER_IS_LATE] = true;
	return sp_placing_of(&wait->request) != SP_REQUESTED || sp_words[SP_WORD_RUNNER_IS_LATE] ||
	       !sp_words[SP_WORD_GATE];
}

sp_inline void sp_wait_for_runner(struct sp_return_request *request)
{
	struct sp_wait wait = { *request, bpf_ktime_get_ns() + SP_LONGEST_PLACING_MS * 1000000ULL };

	bpf_loop(1 << 23, sp_wait_a_little, &wait, 0);
}
#else
#define sp_wait_for_runner(request) do { } while (0)
#endif

/* It takes no scratch area, since it may sleep. */
sp_inline int sp_jump_out(void *context, u64 site)
{
	struct sp_return_batch message = { { sizeof(message.request), SP_BATCH_RETURN_ADDRESS }, { 0 } };
	volatile struct sp_user_call *call;
	struct sp_call key;
	u32 placing;

	sp_name_user_call(&key, sp_callers_stack(context), (u32)site);
	if (!(call = sp_innermost_call(&key)))
		return 0;
#if !SP_HAS_MAP_WALKS
	struct sp_thread *thread = (void *)sp_thread_of(call->thread);

	if (thread)
		thread->last_to_leave = key;
#endif
	call->has_left = true;
	call->unwinds = sp_unwinds();
	if (call->is_unseen || !call->has_values)
		return 0;

	message.request = (struct sp_return_request){ call->return_address, key.words[1], site, call->level };
	placing = sp_placing_of(&message.request);
	if (placing >= SP_PLACED && sp_has_breakpoint(message.request.address + placing - SP_PLACED))
		return 0;
	if (placing != SP_REQUESTED && placing != SP_REFUSED)
		sp_ask_runner(context, &message);
	sp_wait_for_runner(&message.request);
	if (sp_placing_of(&message.request) < SP_PLACED) {
		call->is_unseen = true;
		sp_count_unseen_returns(site, 1);
	}
	return 0;
}

#endif
