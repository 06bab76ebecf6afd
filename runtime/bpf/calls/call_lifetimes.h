/* A child starts with the user-space calls of the thread that forked, and a thread's go when it does. */
#ifndef SP_BPF_CALL_LIFETIMES_H
#define SP_BPF_CALL_LIFETIMES_H

#include "bpf/tasks/target_set.h"
#include "bpf/calls/user_calls.h"

struct sp_succession {
	u64 thread;
	u64 child;	/* or 0, if the thread is done with its calls */
};

sp_inline void sp_pass_on(struct sp_call key, struct sp_user_call *call, struct sp_succession *how)
{
	volatile struct sp_user_call *copy;

	if ((key.words[1] >> 32 & (SP_IS_USERS | SP_IS_NOTE)) != SP_IS_USERS || call->thread != how->thread)
		return;
	if (!how->child) {
		sp_take_call(&key, call);
		sp_count_open_calls(how->thread, -1);
		return;
	}
	key.words[1] = key.words[1] >> 32 << 32 | how->child;
	if (sp_keep_call(&key, call) && (copy = sp_find_call(&key))) {
		copy->is_unseen = false;
		copy->thread = how->child;
		sp_count_open_calls(how->child, 1);
	}
}

#if SP_HAS_MAP_WALKS
static long sp_pass_on_hashed(sp_unused void *map, struct sp_call *key, struct sp_user_call *call,
			      struct sp_succession *how)
{
	sp_pass_on(*key, call, how);
	return 0;
}

#if SP_HAS_ENTRY_SLOTS
static long sp_pass_on_slot(sp_unused void *map, sp_unused u32 *index, struct sp_entry_slot *slot,
			    struct sp_succession *how)
{
	sp_pass_on((struct sp_call){ { slot->header.call[0], slot->header.call[1] } },
		   (void *)slot->values, how);
	return 0;
}
#endif

sp_inline void sp_pass_on_calls(u32 child)
{
	struct sp_succession how = { (u32)bpf_get_current_pid_tgid(), child };
	volatile struct sp_thread *thread = sp_thread_of(how.thread);

	if (!thread || !thread->calls)
		return;
	bpf_for_each_map_elem(&sp_saved, sp_pass_on_hashed, &how, 0);
#if SP_HAS_ENTRY_SLOTS
	bpf_for_each_map_elem(&sp_entry_slots, sp_pass_on_slot, &how, 0);
#endif
}

sp_section("raw_tracepoint") int sp_forget_calls(sp_unused void *arguments)
{
	sp_pass_on_calls(0);
	return 0;
}
#else
/* Only the call that has led to fork() can be found. The runner frees those of a process. */
sp_inline void sp_pass_on_calls(u32 child)
{
	struct sp_succession how = { (u32)bpf_get_current_pid_tgid(), child };
	struct sp_thread *thread = (void *)sp_thread_of(how.thread);
	struct sp_user_call *call;
	struct sp_call key;

	if (!thread)
		return;
	key = thread->last_to_leave;
	if ((call = sp_find_call(&key)))
		sp_pass_on(key, call, &how);
}
#endif

#ifdef SP_AT_TASK_STRUCT_PID
sp_section("raw_tracepoint") int sp_copy_calls(const u64 *arguments)
{
	u32 child = SP_INTEGER(arguments[1], TASK_STRUCT_PID);

	if (child && child == SP_INTEGER(arguments[1], TASK_STRUCT_TGID))
		sp_pass_on_calls(child);
	return 0;
}
#endif

#endif
