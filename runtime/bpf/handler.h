/* What every handler does first and last, how it fails, and what it knows of its probe. */
#ifndef SP_BPF_HANDLER_H
#define SP_BPF_HANDLER_H

#include "bpf/output.h"

#define SP_MESSAGE_AT (SP_FAULT_AT + __builtin_offsetof(struct sp_bpf_fault, length))

#define SP_BUSY_IN_KPROBE 0x100

SP_MAP(sp_unsent, SP_ARRAY, 4, sizeof(struct sp_bpf_fault) + sp_padded(SP_MAX_STRING - 1), 1);

sp_inline void sp_locate(struct sp_scratch *c, u32 location)
{
	sp_fault(c)->location = location;
}

/* After a step that can fail: note where in the script it was, and leave. */
#define SP_CHECK(where, label) do {			\
	if (sp_unlikely(c->failure)) {			\
		sp_locate(c, where);			\
		goto label;				\
	}						\
} while (0)

#define SP_FAIL_IF(condition, reason, number, where, label) do {	\
	if (sp_unlikely(condition)) {					\
		sp_fail(c, reason, number);				\
		sp_locate(c, where);					\
		goto label;						\
	}								\
} while (0)

sp_inline void sp_fail_fatally(struct sp_scratch *c, enum sp_reason reason, s64 number)
{
	sp_fail(c, reason, number);
	c->failure = SP_FATAL;
}

#define SP_CHARGE(actions, where, label) do {						\
	if (sp_unlikely((*(volatile s64 *)&c->actions_left -= (actions)) < 0)) {	\
		sp_fail_fatally(c, SP_OUT_OF_ACTIONS, 0);				\
		sp_locate(c, where);							\
		goto label;								\
	}										\
} while (0)

sp_inline bool sp_catch(struct sp_scratch *c)
{
	if (c->failure != SP_CATCHABLE)
		return false;
	c->failure = SP_OK;
	return true;
}

/* A handler that lost its CPU would cost the next task there all the hits of its time slice. */
#if SP_HAS_PREEMPT_CONTROL
extern void bpf_preempt_disable(void) sp_section(".ksyms");
extern void bpf_preempt_enable(void) sp_section(".ksyms");
#else
#define bpf_preempt_disable() ((void)0)
#define bpf_preempt_enable() ((void)0)
#endif

/*
 * A program that can still be preempted takes its scratch area with an atomic. Any other is only
 * ever interrupted by programs that finish before it goes on.
 */
sp_inline bool sp_take_scratch(struct sp_scratch *c, bool is_preemptible, enum sp_program_kind kind)
{
	volatile u64 *busy = &c->counts.busy;

	if (is_preemptible && !SP_HAS_PREEMPT_CONTROL) {
		__sync_fetch_and_add(busy, 1);
		if (*busy == 1)
			return true;
		__sync_fetch_and_add(busy, -1);
		return false;
	}
	if (is_preemptible)
		bpf_preempt_disable();
	if (!*busy) {
		*busy = kind == SP_KPROBE_PROGRAM ? SP_BUSY_IN_KPROBE : 1;
		return true;
	}
	if (is_preemptible)
		bpf_preempt_enable();
	return false;
}

sp_inline void sp_leave(struct sp_scratch *c, bool is_preemptible)
{
	sp_barrier();
	if (is_preemptible && !SP_HAS_PREEMPT_CONTROL) {
		__sync_fetch_and_add(&c->counts.busy, -1);
		return;
	}
	*(volatile u64 *)&c->counts.busy = 0;
	if (is_preemptible)
		bpf_preempt_enable();
}

/* 0 if it is closed. */
sp_inline s64 sp_open_gate(struct sp_scratch *c)
{
	s64 gate = *sp_word(c, SP_WORD_GATE);

	return sp_unlikely(!gate || *sp_word(c, SP_WORD_STOPPED)) ? 0 : gate;
}

sp_inline void sp_set_views(struct sp_scratch *c, u64 views)
{
	if (!SP_HAS_EXCHANGES)
		return;
	c->views = views;
	c->half = views & SP_VIEW_HALF;
}

#define sp_half(c, view_bit) ((c)->views / (view_bit) & 1)

/* This CPU's scratch area, or NULL if the handler must not run. */
sp_inline struct sp_scratch *sp_enter(bool is_preemptible, enum sp_program_kind kind)
{
	u64 cpu = bpf_get_smp_processor_id();
	struct sp_scratch *c = sp_entry_of(&sp_scratch_map, cpu);
	s64 gate;

	if (!c)
		return NULL;
	if (sp_unlikely(!sp_take_scratch(c, is_preemptible, kind))) {
		c->counts.reentries++;
		c->counts.runs[kind].refused += kind != SP_OTHER_PROGRAM;
		return NULL;
	}
	sp_barrier();
	gate = sp_open_gate(c);
	if (sp_unlikely(!gate)) {
		c->counts.runs[kind].refused += kind != SP_OTHER_PROGRAM;
		sp_leave(c, is_preemptible);
		return NULL;
	}
	c->counts.runs[kind].served = kind == SP_OTHER_PROGRAM ? 1 : c->counts.runs[kind].served + 1;
	c->cpu = cpu;
	sp_set_views(c, gate - 1);
	return c;
}

sp_inline void sp_exit(struct sp_scratch *c)
{
	*sp_word(c, SP_WORD_STOPPED) = bpf_ktime_get_ns();
	c->wants_wakeup = true;
}

sp_inline void sp_abort(struct sp_scratch *c)
{
	sp_exit(c);
	c->failure = SP_ABORTED;
}

sp_inline void sp_error(struct sp_scratch *c, struct sp_string message)
{
	sp_assign(c, SP_MESSAGE_AT, message);
	sp_fail(c, SP_OWN_MESSAGE, 0);
}

sp_inline void sp_report_fault(struct sp_scratch *c, void *context)
{
	struct sp_bpf_fault *fault = sp_fault(c);
	const u64 size = sizeof(*fault) + sp_padded(SP_MAX_STRING - 1);
	u32 first = 0;

	if (!SP_SUPPRESSES_ERRORS) {
		if ((*sp_word(c, SP_WORD_ERRORS_LEFT))-- <= 0)
			sp_exit(c);
		c->wants_wakeup = true;
		fault->batch.size = size - sizeof(fault->batch);
		fault->batch.kind = SP_BATCH_FAULT;
		sp_note_origin(c, &fault->origin);
		if (sp_deliver(c, context, fault, size))
			return;
		bpf_map_update_elem(&sp_unsent, &first, fault, BPF_ANY);
	}
	c->counts.unsent_errors++;
}

/* For a handler that can print or exit. */
sp_inline void sp_settle_output(struct sp_scratch *c, void *context)
{
	if (c->staged || c->wants_wakeup)
		sp_flush(c, context);
	c->wants_wakeup = false;
}

/* For a handler that has failed. */
sp_inline void sp_settle_failure(struct sp_scratch *c, void *context)
{
	if (c->failure == SP_SKIPPED)
		c->counts.skipped++;
	else if (c->failure != SP_ABORTED)
		sp_report_fault(c, context);
	c->failure = SP_OK;
	c->wants_wakeup = false;
}

/*
 * Passes on the result of a helper that reads memory. Older kernels take each of its faults for a
 * kprobe's miss. A string that faults is tried again byte by byte, as any copy may be on 64 bits.
 */
sp_inline int sp_note_faults(struct sp_scratch *c, int result, bool is_string)
{
	u64 faults = is_string || SP_WORD_SIZE == 8 ? 2 : 1;

	if (SP_COUNTS_FAILED_READS && sp_unlikely(result < 0))
		c->counts.most_faults += c->counts.busy / SP_BUSY_IN_KPROBE * faults;
	return result;
}

#define sp_has_copied(c, result) (!sp_note_faults(c, result, false))

/* A program's pointer, as the helpers want it. */
#define sp_untagged(address) ((s64)((u64)(address) << SP_TAG_BITS) >> SP_TAG_BITS)

/* An unsigned long of the kernel's. */
sp_inline u64 sp_kernel_word(u64 value)
{
	return SP_WORD_SIZE == 8 ? value : (u32)value;
}

/*
 * For a constant offset, in the program's own function. The compiler might add that first, and the
 * verifier refuses a load through the sum.
 */
#define SP_CONTEXT_WORD(offset) ({							\
	u64 loaded;									\
											\
	__asm__ __volatile__("%0 = *(u%3 *)(%1 + %2)"				\
		: "=r"(loaded) : "r"(context), "i"(offset), "i"(8 * SP_WORD_SIZE));	\
	loaded;										\
})

/* The offset is into struct pt_regs. */
sp_inline s64 sp_register(struct sp_scratch *c, s64 offset)
{
	c->word = 0;
	bpf_probe_read_kernel(&c->word, SP_WORD_SIZE, *(volatile u64 *)&c->context + offset);
	return c->word;
}

#endif
