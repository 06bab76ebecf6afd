/* What every probe family does around a handler. */
#ifndef SP_EVENT_H
#define SP_EVENT_H

#include <linux/irqflags.h>
#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/ptrace.h>
#include <linux/sched.h>

#include "module/stopwatch.h"
#include "core/session.h"

struct sp_cpu {
	struct sp_context context;
	unsigned long interrupt_flags;	/* as the probe found them */
	u64 entered;		/* these four are in the stopwatch's ticks */
	u64 period_start;
	u64 period_busy;
	u64 review_after;	/* 0 with -t, which reviews every hit */
	u64 reentries;
	u64 missed;
};

extern struct sp_cpu __percpu *sp_cpus;
/* The context of begin, end and error probes, and of warnings while probes are armed. */
extern struct sp_context sp_phase_context;

bool sp_create_contexts(void);
void sp_destroy_contexts(void);
void sp_count_losses(struct sp_tally *tally);
void sp_warn_of_stand_ins(void);
void sp_review(struct sp_cpu *cpu, u64 now, bool was_hit);

__printf(1, 2) void sp_warn_while_arming(const char *format, ...);

static inline struct task_struct *sp_task(const struct sp_context *c)
{
	return c->task ?: current;
}

static inline void sp_count_missed(u64 hits)
{
	this_cpu_add(sp_cpus->missed, hits);
}

static inline bool sp_found_interrupts_masked(const struct sp_context *c)
{
	return !c->is_phase &&
	       irqs_disabled_flags(container_of(c, struct sp_cpu, context)->interrupt_flags);
}

/*
 * This CPU's context, or NULL if the handler must not run. Interrupts are masked until sp_leave().
 * Hits in one would find the context busy. And it could wait for one of the kernel's locks, under which
 * a probe on another CPU is waiting for a lock that this handler holds.
 */
static __always_inline struct sp_context *sp_enter(struct pt_regs *registers, bool will_retry)
{
	unsigned long flags;
	struct sp_cpu *cpu;

	raw_local_irq_save(flags);
	preempt_disable_notrace();
	if (unlikely(!smp_load_acquire(&sp_session.running)))
		goto refuse;
	cpu = this_cpu_ptr(sp_cpus);
	if (!cpu)
		__builtin_unreachable();	/* spares the caller its test */
	if (unlikely(cpu->context.busy)) {
		cpu->reentries += !will_retry;
		goto refuse;
	}
	cpu->context.busy = true;
	barrier();
	/* Only now, since a script may probe the tracing of interrupts. */
	if (!raw_irqs_disabled_flags(flags))
		trace_hardirqs_off();

	cpu->interrupt_flags = flags;
	cpu->entered = sp_ticks();
	cpu->context.registers = registers;
	cpu->context.stack_floor = current_stack_pointer - THREAD_SIZE / 4;
	cpu->context.will_retry = will_retry;
	cpu->context.may_restart = false;
	return &cpu->context;

refuse:
	raw_local_irq_restore(flags);
	preempt_enable_notrace();
	return NULL;
}

static __always_inline void sp_leave(struct sp_context *c, bool was_hit)
{
	struct sp_cpu *cpu = container_of(c, struct sp_cpu, context);
	u64 now = sp_ticks();
	unsigned long flags;

	cpu->period_busy += now - cpu->entered;
	if (unlikely(now - cpu->period_start >= cpu->review_after))
		sp_review(cpu, now, was_hit);

	flags = cpu->interrupt_flags;
	if (!raw_irqs_disabled_flags(flags))
		trace_hardirqs_on();
	barrier();
	c->busy = false;
	raw_local_irq_restore(flags);
	preempt_enable_notrace();
}

/* What a handler can see of the code that it interrupted. */
struct sp_frame {
	struct pt_regs *registers;
	unsigned long load_bias;
	void *saved;
	const u64 *arguments;
	bool in_user_space;
	bool is_return;
	bool in_system_call;
	bool is_kprobe;
	bool may_sleep;		/* the caller of sp_fire() can wait for a page fault */
};

/* The context in which the handler has run, or NULL if it has not. sp_end_hit() must follow. */
static __always_inline struct sp_context *sp_run_hit(const struct sp_site *site, sp_handler handler,
						     struct sp_frame frame)
{
	struct sp_context *c = sp_enter(frame.registers, false);

	if (!c)
		return NULL;
	c->may_restart = frame.may_sleep;
	c->in_user_space = frame.in_user_space;
	c->is_return = frame.is_return;
	c->is_kprobe = frame.is_kprobe;
	c->load_bias = frame.load_bias;
	c->saved = frame.saved;
	c->arguments = frame.arguments;
	/* Only the probes that set these pay for them. */
	if (frame.in_system_call)
		c->in_system_call = true;
	sp_run(c, site, handler, sp_limits.maxaction);
	return c;
}

/* The frame that sp_run_hit() was given. A hit need not keep it for the rare restart. */
static inline struct sp_frame sp_frame_in(const struct sp_context *c)
{
	return (struct sp_frame){
		.registers = c->registers,
		.load_bias = c->load_bias,
		.saved = c->saved,
		.arguments = c->arguments,
		.in_user_space = c->in_user_space,
		.is_return = c->is_return,
		.in_system_call = c->in_system_call,
		.is_kprobe = c->is_kprobe,
	};
}

static __always_inline void sp_end_hit(struct sp_context *c, struct sp_frame frame, bool was_hit)
{
	if (frame.in_system_call)
		c->in_system_call = false;
	sp_leave(c, was_hit);
}

/* In place of sp_end_hit(), for a handler that has stopped at a page which is not resident. */
void sp_restart(struct sp_context *c, sp_handler handler);

static __always_inline void sp_fire(const struct sp_site *site, sp_handler handler,
				    struct sp_frame frame)
{
	bool is_hit = handler == site->handler;
	struct sp_context *c = sp_run_hit(site, handler, frame);

	if (!c)
		return;
	if (frame.may_sleep && unlikely(c->failure))
		sp_restart(c, is_hit ? c->site->handler : handler);	/* spares a hit a register */
	else
		sp_end_hit(c, frame, is_hit);
}

/* Computes the @entry values into frame.saved, and tells whether all of them are there. */
static inline bool sp_fire_entry(const struct sp_site *site, const struct sp_entry_handler *entry,
				 struct sp_frame frame)
{
	s64 *is_complete = frame.saved;

	*is_complete = false;
	sp_fire(site, entry->handler, frame);
	return *is_complete;
}

#endif
