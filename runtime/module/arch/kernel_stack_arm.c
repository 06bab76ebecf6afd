/*
 * Both kinds of ARM chain their frames. But where code is stopped, its function may have no frame
 * of its own, and then the chain leaves out the caller, which is in the link register.
 */
#include <linux/sched/task_stack.h>

#include "module/stacks/kernel_stack.h"

#if defined(CONFIG_ARM) || defined(CONFIG_ARM64)
#include <asm/stacktrace.h>

struct frame {
	unsigned long pc, sp, fp;
	unsigned long lr;	/* 0 unless the code was stopped at `pc` */
};

#define fetch(value, address) (!copy_from_kernel_nofault(&(value), (void *)(address), sizeof(value)))

#ifdef CONFIG_ARM64

static struct frame stopped_at(const struct pt_regs *r)
{
	return (struct frame){ r->pc, r->sp, r->regs[29], sp_unsigned_address(r->regs[30]) ?: r->pc };
}

/* Newer kernels leave zeroes in the record of an exception, and put its type behind it. */
static bool is_marked_as_exception(sp_unused const struct pt_regs *registers)
{
#ifdef FRAME_META_TYPE_PT_REGS
	u64 type;

	return fetch(type, &registers->stackframe.type) && type == FRAME_META_TYPE_PT_REGS;
#else
	return false;
#endif
}

static bool follow_chain(struct frame *frame)
{
	struct pt_regs *registers = (void *)(frame->fp - offsetof(struct pt_regs, stackframe));
	unsigned long record[2], last[3];

	if (!frame->fp || !fetch(record, frame->fp))
		return false;
	*frame = (struct frame){ .pc = sp_unsigned_address(record[1]), .fp = record[0] };
	/* The record of an exception lies among the registers that it saved. */
	if (fetch(last, &registers->regs[30]) && last[1] == (unsigned long)(registers + 1) &&
	    (last[2] == frame->pc || (!record[1] && is_marked_as_exception(registers))))
		*frame = stopped_at(registers);
	return true;
}

static bool is_in_prologue(unsigned long pc, unsigned long offset)
{
	u32 instruction;

	if (offset > SP_LONGEST_ARM64_PROLOGUE)
		return false;
	for (; offset; offset -= sizeof(instruction))
		if (!fetch(instruction, pc - offset) || sp_is_frame_setup(instruction))
			return false;
	return true;
}

/* After a call, the link register points into this function until the epilogue restores it. */
static bool has_own_frame(const struct frame *frame, const struct sp_function *function)
{
	unsigned long start = frame->pc - function->offset;
	struct frame caller = *frame;

	if (is_in_prologue(frame->pc, function->offset))
		return false;
	if (frame->lr - start <= function->size || (follow_chain(&caller) && caller.pc == frame->lr))
		return true;
	return sp_returns_to(frame->lr, frame->sp, frame->fp) == frame->lr &&
	       !sp_ends_in_any_call(SP_MACHINE_ARM64, sp_code_before(frame->lr));
}

static bool is_link_sound(sp_unused const struct frame *frame, sp_unused const struct sp_function *function)
{
	return true;
}

#else

/* Above the registers of an exception there may be padding, and room for kprobes. */
#define MOST_ABOVE_REGISTERS 128

static struct frame stopped_at(const struct pt_regs *r)
{
	return (struct frame){ r->ARM_pc, r->ARM_sp, frame_pointer(r), r->ARM_lr ?: r->ARM_pc };
}

static bool take_second(struct stackframe *from, void *data)
{
	struct frame *to = data;

	if (!to->lr++)
		return false;
	*to = (struct frame){ from->pc & ~1UL, from->sp, from->fp, 0 };
	return true;
}

#if SP_HAVE_BOOLEAN_STACK_WALK
static bool on_frame(void *data, sp_unused unsigned long pc)
{
	void **arguments = data;

	return !take_second(arguments[0], arguments[1]);
}
#else
static int on_frame(struct stackframe *from, void *data)
{
	return take_second(from, ((void **)data)[1]);
}
#endif

/* The code that an exception enters has no frame, and its stack pointer is at the saved registers. */
static bool leave_exception(struct frame *frame)
{
	struct pt_regs saved;

	if (frame->lr || !fetch(saved, frame->sp) || processor_mode(&saved) != SVC_MODE ||
	    frame_pointer(&saved) != frame->fp ||
	    saved.ARM_sp - frame->sp - sizeof(saved) > MOST_ABOVE_REGISTERS)
		return false;
	*frame = stopped_at(&saved);
	return true;
}

/* Only the whole walk is exported, and it knows both frame pointers and EXIDX. */
static bool follow_chain(struct frame *frame)
{
	struct pt_regs registers = { 0 };
	struct frame caller = { 0 };
	struct stackframe from;
	void *arguments[] = { &from, &caller };
	unsigned long readable;

	if (leave_exception(frame))
		return true;
	if (!fetch(readable, frame->sp))
		return false;
	registers.ARM_pc = frame->pc;
	registers.ARM_sp = frame->sp;
	registers.ARM_lr = frame->lr;
	frame_pointer(&registers) = frame->fp;
	arm_get_current_stackframe(&registers, &from);
	walk_stackframe(&from, on_frame, arguments);
	*frame = caller;
	/* A CPU's first function was called at a physical address. */
	return caller.pc >= TASK_SIZE;
}

/* gcc's frame holds the address of the code that pushed it. */
static bool has_own_frame(const struct frame *frame, const struct sp_function *function)
{
	unsigned long pusher;

	if (!IS_ENABLED(CONFIG_UNWINDER_FRAME_POINTER) || IS_ENABLED(CONFIG_CC_IS_CLANG))
		return function->offset;
	return function->offset > SP_ARM_PROLOGUE && fetch(pusher, frame->fp) &&
	       pusher - (frame->pc - function->offset) <= function->size;
}

/* Assembly code has other uses for the link register. */
static bool is_link_sound(const struct frame *frame, const struct sp_function *function)
{
	return function->offset <= SP_ARM_PROLOGUE ||
	       sp_ends_in_any_call(SP_MACHINE_ARM, sp_code_before(frame->lr));
}

#endif

static bool go_to_caller(struct sp_context *c, struct frame *frame)
{
	if (frame->lr) {
		struct sp_function function = sp_function_around(c, frame->pc);

		if (!function.size)
			return false;
		if (!has_own_frame(frame, &function)) {
			bool is_sound = is_link_sound(frame, &function);

			*frame = (struct frame){ frame->lr & ~1UL, frame->sp, frame->fp, 0 };
			return is_sound;
		}
	}
	return follow_chain(frame);
}

static void walk_from(struct sp_walk *walk, struct frame frame)
{
	do
		if (!frame.lr)
			frame.pc = sp_returns_to(frame.pc, frame.sp, frame.fp);
	while (frame.pc && walk->visit(walk, frame.pc, !frame.lr) && go_to_caller(walk->c, &frame));
}

void sp_walk_from_registers(struct sp_walk *walk, const struct pt_regs *registers)
{
	walk_from(walk, stopped_at(registers));
}

void sp_walk_from_return(struct sp_walk *walk, const struct sp_kernel_call *call)
{
	walk_from(walk, (struct frame){ call->returns_to & ~1UL, call->sp, call->fp, 0 });
}

/* Unlike a label, a call cannot come before the prologue, where unwind tables do not yet hold. */
static noinline unsigned long here(void)
{
	return _RET_IP_;
}

noinline void sp_walk_from_task(struct sp_walk *walk, struct task_struct *task)
{
	struct frame frame = { here(), current_stack_pointer, (unsigned long)__builtin_frame_address(0), 0 };

	if (task != current)
		frame = (struct frame){ thread_saved_pc(task), thread_saved_sp(task), thread_saved_fp(task), 0 };
	walk_from(walk, frame);
	/* A tail call would give up the frame that the walk starts from. */
	barrier();
}

#endif
