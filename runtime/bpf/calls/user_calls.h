/*
 * The user-space calls in progress, kept by saved.h. module/probes/calls.h and module/user/user_calls.c are the
 * model. A program's `site` is a cookie, laid out as user_registers.h says.
 */
#ifndef SP_BPF_USER_CALLS_H
#define SP_BPF_USER_CALLS_H

#include "bpf/calls/return_protocol.h"
#include "bpf/calls/saved.h"
#include "bpf/calls/user_registers.h"

#define SP_THREAD_SLOTS 4096
/* These go with the site in a call's key. */
#define SP_LEVEL_SHIFT 24
#define SP_DEEPEST_LEVEL 31
#define SP_IS_NOTE (1ULL << 30)

/* What comes before the @entry values. */
struct sp_user_call {
	u64 load_bias;
	u64 return_address;
	u32 kept_registers;
	u32 thread;
	u16 unwinds;
	/* Tail calls may enter a function again. Only the record of its first call has `deepest`. */
	u8 level, deepest;
	bool has_values, has_left, is_unseen;
};

_Static_assert(sizeof(struct sp_user_call) == SP_USER_CALL_SIZE, "the translator disagrees");

/* Threads may share one. */
struct sp_thread {
	u32 calls;
	u32 unwinds;
#if !SP_HAS_MAP_WALKS
	struct sp_call last_to_leave;
#endif
};

SP_MAP(sp_threads, SP_ARRAY, 4, sizeof(struct sp_thread), SP_THREAD_SLOTS);
#if SP_HAS_JUMPS_OUT
SP_MAP(sp_unseen, SP_PERCPU_ARRAY, 4, sizeof(struct sp_unseen_returns), 1);
#endif

#define sp_saved_call(c) ((volatile struct sp_user_call *)sp_at(c, SP_SAVED_AT))
#define sp_thread_of(id) ((volatile struct sp_thread *)sp_entry_of(&sp_threads, (id) & (SP_THREAD_SLOTS - 1)))
#define sp_level_of(key) ((key)->words[1] >> (32 + SP_LEVEL_SHIFT) & SP_DEEPEST_LEVEL)

sp_inline u16 sp_unwinds(void)
{
	volatile struct sp_thread *thread = SP_HAS_JUMPS_OUT ? sp_thread_of(bpf_get_current_pid_tgid()) : NULL;

	return thread ? thread->unwinds : 0;
}

/* So that a fork or an exit need not search for the calls of a thread that has none. */
sp_inline void sp_count_open_calls(u32 id, int change)
{
	volatile struct sp_thread *thread = SP_HAS_MAP_WALKS ? sp_thread_of(id) : NULL;

	if (thread)
		__sync_fetch_and_add(&thread->calls, change);
}

sp_inline void sp_count_unseen_returns(sp_unused u32 site, sp_unused int change)
{
#if SP_HAS_JUMPS_OUT
	struct sp_unseen_returns *unseen = sp_entry_of(&sp_unseen, 0);

	if (!unseen)
		return;
	unseen->count += change;
	if (change > 0)
		unseen->site = site;
#endif
}

sp_inline void sp_name_user_call(struct sp_call *key, u64 stack, u64 site)
{
	*key = (struct sp_call){ { stack, (site | SP_IS_USERS) << 32 | bpf_get_current_pid_tgid() >> 32 } };
}

sp_inline void sp_set_level(struct sp_call *key, u64 level)
{
	key->words[1] ^= (sp_level_of(key) ^ level) << (32 + SP_LEVEL_SHIFT);
}

/* Leaves `key` at its level. */
sp_inline volatile struct sp_user_call *sp_innermost_call(struct sp_call *key)
{
	volatile struct sp_user_call *call = sp_find_call(key);

	if (!call || !call->deepest)
		return call;
	sp_set_level(key, call->deepest);
	return sp_find_call(key);
}

/* Keeps the scratch area's record, at its level. */
sp_inline void sp_keep_user_call(struct sp_scratch *c, struct sp_call *key)
{
	volatile struct sp_user_call *call = sp_saved_call(c), *first;

	if (SP_HAS_JUMPS_OUT)
		sp_set_level(key, call->level);
	if (!sp_keep_call(key, (void *)call)) {
		c->counts.missed++;
		return;
	}
	sp_count_open_calls(call->thread, 1);
	if (!SP_HAS_JUMPS_OUT || !call->level)
		return;
	sp_set_level(key, 0);
	if ((first = sp_find_call(key)))
		first->deepest = call->level;
}

/* The level of a call that has just begun: above the last, if tail calls have led from that. */
sp_inline u64 sp_next_level(struct sp_scratch *c, struct sp_call *key)
{
	volatile struct sp_user_call *call = sp_saved_call(c), *older = sp_innermost_call(key);

	if (!older || !older->has_left || older->is_unseen || older->unwinds != call->unwinds ||
	    older->return_address != call->return_address || older->kept_registers != call->kept_registers)
		return 0;
	if (older->level < SP_DEEPEST_LEVEL)
		return older->level + 1;
	c->counts.missed++;
	return SP_DEEPEST_LEVEL;
}

sp_inline void sp_begin_user_call(struct sp_scratch *c, void *context, u64 site)
{
	volatile struct sp_user_call *call = sp_saved_call(c);
	struct sp_call *key = (void *)c->work;

	sp_name_user_call(key, sp_place_of_call(c, context, site, sp_callers_stack(context)), (u32)site);
	*(volatile u64 *)&call->unwinds = 0;
	call->load_bias = c->load_bias;
	call->thread = bpf_get_current_pid_tgid();
	/* An incomplete call is recorded too, lest its return find an older one. */
	call->has_values = !c->failure;
	if (SP_HAS_SHARED_RETURNS && site & SP_COOKIE_SHARES) {
		call->return_address = sp_user_return_address(c, context);
		call->kept_registers = SP_KEPT_REGISTERS;
		call->unwinds = sp_unwinds();
		if (SP_HAS_JUMPS_OUT)
			call->level = sp_next_level(c, key);
	}
	sp_keep_user_call(c, key);
}

sp_inline bool sp_take_user_call(struct sp_scratch *c, struct sp_call *key)
{
	volatile struct sp_user_call *call = sp_saved_call(c);

	if (!sp_take_call(key, (void *)call))
		return false;
	if (SP_HAS_JUMPS_OUT && call->deepest) {
		u64 level = call->deepest--;

		sp_keep_call(key, (void *)call);
		sp_set_level(key, level);
		if (!sp_take_call(key, (void *)call))
			return false;
	}
	sp_count_open_calls(call->thread, -1);
	return true;
}

/* An exception or a longjmp may have left the record, and another call have taken its place. */
sp_inline bool sp_is_return_of(struct sp_scratch *c, void *context, u64 site)
{
	volatile struct sp_user_call *call = sp_saved_call(c);
	u64 has_unwound = call->unwinds != sp_unwinds(), expected = call->return_address;

	if (SP_HAS_JUMPS_OUT && sp_role_of(site) == SP_RETURN_ADDRESS) {
		if (!call->has_left || !sp_is_at_return_address(SP_CONTEXT_WORD(SP_PC_AT), expected) ||
		    !sp_has_just_returned(c, context, expected, has_unwound))
			return false;
	} else if (!sp_may_be_same_return(sp_returns_to(c, context, site), expected)) {
		return false;
	}
	if (sp_popped_bytes(site) || site & SP_COOKIE_GOROUTINE ||
	    call->kept_registers == (u32)SP_KEPT_REGISTERS)
		return true;
	/* Or else the code has a calling convention of its own. */
	if (!has_unwound)
		c->counts.missed++;
	return false;
}

/* Whether the handler is to run. If it needs `values`, they are then in the scratch area. */
sp_inline bool sp_end_user_call(struct sp_scratch *c, void *context, u64 site, bool needs_values)
{
	volatile struct sp_user_call *call = sp_saved_call(c);
	struct sp_call *key = (void *)c->work;
	bool is_own = sp_role_of(site) == SP_RETURN;

	call->has_values = false;
	if (!(site & SP_COOKIE_RECORDS))
		return true;
	sp_name_user_call(key, sp_place_of_call(c, context, site, sp_stack_after(context, site)), (u32)site);
	if (!sp_take_user_call(c, key)) {
		/* It began before the run, or else before a fork that could not copy its record. */
		if (!SP_HAS_MAP_WALKS && is_own && needs_values)
			c->counts.missed++;
		return is_own && !needs_values;
	}
	if (SP_HAS_JUMPS_OUT && call->is_unseen)
		sp_count_unseen_returns(site, -1);
	return call->has_values && (is_own || !SP_HAS_SHARED_RETURNS || sp_is_return_of(c, context, site));
}

/* For a handler that will be run again. */
sp_inline void sp_resume_user_call(struct sp_scratch *c, void *context, u64 site)
{
	struct sp_call *key = (void *)c->work;

	if (!sp_saved_call(c)->has_values)
		return;
	sp_saved_call(c)->is_unseen = false;
	sp_name_user_call(key, sp_place_of_call(c, context, site, sp_stack_after(context, site)), (u32)site);
	sp_keep_user_call(c, key);
}

/* Whether a jump has announced this hit. */
sp_inline bool sp_take_reentry(struct sp_scratch *c, void *context, u64 site)
{
	struct sp_call *key = (void *)c->work;

	sp_name_user_call(key, sp_place_of_call(c, context, site, sp_callers_stack(context)), (u32)site | SP_IS_NOTE);
	return sp_take_call(key, sp_at(c, SP_SAVED_AT));
}

/* The program of the roles that run no handler and cannot sleep. */
sp_inline int sp_note_jump(void *context, u64 site)
{
	struct sp_scratch *c = sp_enter(SP_CAN_PREEMPT_UPROBES, SP_OTHER_PROGRAM);
	volatile struct sp_thread *thread;

	if (!c)
		return 0;
	if (sp_role_of(site) == SP_UNWIND) {
		if ((thread = sp_thread_of(bpf_get_current_pid_tgid())))
			thread->unwinds++;
	} else {
		sp_take_reentry(c, context, site);
		if (sp_role_of(site) == SP_REENTRY)
			sp_keep_call((void *)c->work, sp_at(c, SP_SAVED_AT));
	}
	sp_leave(c, SP_CAN_PREEMPT_UPROBES);
	return 0;
}

#endif
