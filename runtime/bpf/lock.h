/* The one lock that makes event handlers atomic. emit/bpf/plan/locking.py decides who takes it. */
#ifndef SP_BPF_LOCK_H
#define SP_BPF_LOCK_H

#include "bpf/handler.h"

#if SP_HAS_FETCHING_ATOMICS
sp_inline bool sp_try_to_lock(struct sp_scratch *c)
{
	volatile s64 *lock = sp_word(c, SP_WORD_LOCK);

	return !*lock && !__sync_val_compare_and_swap(lock, 0, 1);
}

sp_inline void sp_release(struct sp_scratch *c)
{
	__sync_lock_test_and_set(sp_word(c, SP_WORD_LOCK), 0);
}
#else
/* The lock is held while this has an element. Its helpers are the only barriers to be had. */
SP_MAP(sp_holder, SP_HASH, 4, 8, 4);

sp_inline bool sp_try_to_lock(struct sp_scratch *c)
{
	u32 key = 0;

	return !bpf_map_lookup_elem(&sp_holder, &key) &&
	       !bpf_map_update_elem(&sp_holder, &key, &c->cpu, BPF_NOEXIST);
}

sp_inline void sp_release(sp_unused struct sp_scratch *c)
{
	u32 key = 0;

	bpf_map_delete_elem(&sp_holder, &key);
}
#endif

#if !SP_HAS_CALLS || !SP_HAS_FULL_JIT
sp_inline bool sp_wait_briefly(struct sp_scratch *c)
{
	sp_unrolled for (int tries = 0; tries < 16; tries++) {
		if (sp_try_to_lock(c))
			return true;
		/* With no loop to spin in, this passes the most time in the fewest instructions. */
		sp_copy(sp_at(c, SP_PAUSE_AT), sp_at(c, SP_PAUSE_AT), SP_PAUSE_SIZE);
	}
	return false;
}
#else
#define sp_wait_briefly sp_wait_for_lock
#endif

#if SP_HAS_CALLS
#define SP_POLLS 256
#define SP_MOST_HALVINGS 10
#define SP_LOCK_DEADLINE (*SP_WORK(u64))

/* True if the wait is over. The clock is read first, since the waiter may lose its CPU too. */
sp_inline bool sp_poll_lock(struct sp_scratch *c)
{
	sp_rolled for (int polls = 0; polls < SP_POLLS; polls++) {
		u64 now = bpf_ktime_get_ns();

		if (sp_try_to_lock(c)) {
			c->is_locked = true;
			return true;
		}
		if (now > SP_LOCK_DEADLINE)
			return true;
	}
	return false;
}

SP_STEPS(sp_poll_lock, SP_POLLS)

/*
 * The holder may be preempted, or its virtual CPU may be, so the wait is long. But a program cannot
 * mask interrupts, and one that stops the holder may want a spinlock that the waiter's CPU holds.
 * Only the deadline ends that, so each skip halves this CPU's later waits.
 */
sp_inline bool sp_contend_for_lock(struct sp_scratch *c)
{
	u64 halvings = c->counts.skipped < SP_MOST_HALVINGS ? c->counts.skipped : SP_MOST_HALVINGS;

	SP_LOCK_DEADLINE = bpf_ktime_get_ns() + ((u64)*sp_word(c, SP_WORD_LOCK_WAIT) >> halvings);
	sp_poll_lock_repeatedly(c);
	return *(volatile u64 *)&c->is_locked;
}

SP_SUBPROGRAM(sp_contend_for_lock)

#define sp_wait_for_lock(c) (sp_try_to_lock(c) || SP_CALL(sp_contend_for_lock))
#else
#define sp_wait_for_lock sp_wait_briefly
#endif

/* A handler has changed nothing before it locks, so a skip need only forget what it printed. */
sp_inline void sp_end_wait(struct sp_scratch *c, bool has_lock)
{
	sp_barrier();
	if (has_lock) {
		s64 gate = SP_HAS_EXCHANGES ? *sp_word(c, SP_WORD_GATE) : 0;

		if (gate)
			sp_set_views(c, gate - 1);
		c->is_locked = true;
		return;
	}
	c->failure = SP_SKIPPED;
	c->staged = 0;
	c->staged_records = 0;
}

sp_inline void sp_lock(struct sp_scratch *c)
{
	if (!c->is_locked)
		sp_end_wait(c, sp_wait_for_lock(c));
}

/* Idle tasks share their ID. On ARMv7, the long wait would cost every other task the JIT. */
#define SP_LOCK_IF_IDLE(thread, where, label) do {		\
	if (sp_unlikely(!(thread)) && !c->is_locked) {		\
		sp_end_wait(c, sp_wait_briefly(c));		\
		SP_CHECK(where, label);				\
	}							\
} while (0)

sp_inline void sp_unlock(struct sp_scratch *c)
{
	sp_barrier();
	if (c->is_locked)
		sp_release(c);
	c->is_locked = false;
}

#endif
