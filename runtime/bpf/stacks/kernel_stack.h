/* The kernel unwinds its own stack. This puts right what it leaves out, or should have. */
#ifndef SP_BPF_KERNEL_STACK_H
#define SP_BPF_KERNEL_STACK_H

#include "bpf/stacks/traces.h"
#if SP_MAY_HAVE_EXCEPTION_INDEX
#include "bpf/stacks/exception_index.h"
#endif

SP_HELPER(67, int, get_stack, void *context, void *to, u64 size, u64 flags);
SP_HELPER(173, u64, get_func_ip, void *context);

/* What the first frame is. */
enum sp_start { SP_AT_KPROBE, SP_AT_RETURN, SP_AT_INTERRUPT, SP_IN_TRACER };

/* Returns the image that may hold the address, or 0. */
sp_inline u64 sp_kernel_image(struct sp_scratch *c, u64 address)
{
	u64 count = SP_CALL(sp_count_keys, sp_setting(kernel_images), sp_setting(kernel_image_count),
			    sizeof(struct sp_bpf_image), address);

	return count ? sp_setting(kernel_images) + (count - 1) * sizeof(struct sp_bpf_image) : 0;
}

sp_inline void sp_name_kernel_address(struct sp_scratch *c)
{
	volatile struct sp_bpf_name *name = &sp_trace_of(c)->name;
	u64 image;

	if (SP_WORD_SIZE == 4 && (s64)name->address == (s32)name->address)
		name->address = (u32)name->address;
	image = sp_kernel_image(c, name->address);
	if (!image)
		return;
	SP_CALL(sp_name_in_image, image, 0, 0);
	/* A call that never returns may be the last thing in its function. */
	if (name->follows_call && !name->offset &&
	    sp_ends_in_call(SP_KERNEL_MACHINE, sp_member(c, name->address - 8, 8)))
		SP_CALL(sp_name_in_image, image, 0, 1);
	if (!name->symbol)
		name->module = 0;
}

SP_DEFINE_SPELLING(kernel, sp_name_kernel_address(c), '\n')

/* Wherever the kernel would fail. Its own unwinder is much quicker than an interpreted one. */
sp_inline bool sp_unwinds_by_index(sp_unused struct sp_scratch *c, sp_unused enum sp_start start)
{
#if SP_MAY_HAVE_EXCEPTION_INDEX
	return start != SP_AT_INTERRUPT && sp_setting(index_count) &&
	       (start != SP_AT_KPROBE || sp_first_replaced(c));
#else
	return false;
#endif
}

sp_inline void sp_capture_kernel_stack(struct sp_scratch *c, void *context, enum sp_start start)
{
	volatile struct sp_trace *trace = sp_trace_of(c);

	if (sp_unwinds_by_index(c, start)) {
		trace->captured_context = (u64)context;
		return;
	}
	trace->captured_count = bpf_get_stack(context, (void *)trace->captured, sizeof(trace->captured), 0);
	trace->captured_count = sp_not_negative(trace->captured_count) >> 3;
#ifdef SP_LINK_REGISTER_AT
	if (start == SP_AT_KPROBE || start == SP_AT_INTERRUPT) {
		trace->captured_lr = SP_CONTEXT_WORD(SP_LINK_REGISTER_AT);
		trace->captured_fp = SP_CONTEXT_WORD(SP_FRAME_POINTER_AT);
	}
#else
	/* A kprobe reports the address after its breakpoint. */
	trace->captured[0] -= start == SP_AT_KPROBE;
#endif
}

#ifdef SP_LINK_REGISTER_AT

sp_inline bool sp_is_in_arm64_prologue(struct sp_scratch *c)
{
	volatile struct sp_bpf_name *function = &sp_trace_of(c)->name;

	sp_rolled for (u64 back = 4; back <= SP_LONGEST_ARM64_PROLOGUE + 4; back += 4) {
		if (back > function->offset)
			return true;
		if (sp_is_frame_setup(sp_member(c, function->address - back, sizeof(u32))))
			break;
	}
	return false;
}

/*
 * The caller that the chain of frames leaves out, given the name of the first: 0 if there is none,
 * and 1 if it cannot be known. module/arch/kernel_stack_arm.c has the reasons.
 */
sp_inline s64 sp_missing_caller(struct sp_scratch *c)
{
	volatile struct sp_trace *trace = sp_trace_of(c);
	volatile struct sp_bpf_name *function = &trace->name;
	u64 start = function->address - function->offset, lr = trace->captured_lr;

	if (!function->size)
		return 1;
	if (SP_KERNEL_MACHINE == SP_MACHINE_ARM) {
		if (!SP_HAS_GCC_FRAMES)
			return function->offset || trace->captured[1] == lr ? 0 : lr;
		if (function->offset <= SP_ARM_PROLOGUE)
			return lr;
		if (sp_member(c, trace->captured_fp, SP_WORD_SIZE) - start <= function->size)
			return 0;
		return sp_ends_in_any_call(SP_MACHINE_ARM, sp_member(c, lr - 8, 8)) ? lr : 1;
	}
	/* A signed address has its code among the top bits, which the function's own has all set. */
	lr |= ~sp_setting(address_mask);
	if (sp_is_in_arm64_prologue(c))
		return lr;
	if (lr - start <= function->size || lr == trace->captured[1])
		return 0;
	return sp_is_trampoline(lr) || sp_ends_in_any_call(SP_MACHINE_ARM64, sp_member(c, lr - 8, 8)) ? lr : 0;
}

SP_SUBPROGRAM(sp_missing_caller)

#endif

sp_inline s64 sp_add_kernel_frame(struct sp_scratch *c, u64 address, u64 follows_call)
{
	/* Only the kernel's half of the addresses counts: a CPU starts at a physical one. */
	return address >= SP_LOWEST_KERNEL_ADDRESS && !sp_is_trampoline(address) &&
	       sp_add_frame(c, address, follows_call);
}

SP_SUBPROGRAM(sp_add_kernel_frame, a, b)

sp_inline s64 sp_walk_captured(struct sp_scratch *c, u64 start)
{
	volatile struct sp_trace *trace = sp_trace_of(c);

	trace->position = 0;
	sp_unrolled for (s64 i = 0; i < 4; i++)
		if (start == SP_IN_TRACER && i < trace->captured_count &&
		    trace->captured[i] - sp_setting(tracer.start) < sp_setting(tracer.size))
			trace->position = i + 1;
	if (start == SP_AT_KPROBE || start == SP_AT_INTERRUPT) {
		if (!trace->captured_count || !SP_CALL(sp_add_kernel_frame, trace->captured[0], false))
			return 0;
		trace->position = 1;
#ifdef SP_LINK_REGISTER_AT
		sp_begin_name(c, trace->captured[0], false);
		sp_name_kernel_address(c);
		trace->name.address = SP_CALL(sp_missing_caller);
		if (trace->name.address && !SP_CALL(sp_add_kernel_frame, trace->name.address, true))
			return 0;
#endif
	}
	sp_rolled for (int i = 0; i < SP_MOST_FRAMES && (s64)trace->position < trace->captured_count; i++)
		if (!SP_CALL(sp_add_kernel_frame, trace->captured[sp_frame_number(trace->position++)], true))
			break;
	return 0;
}

SP_SUBPROGRAM(sp_walk_captured, a)

#if SP_MAY_HAVE_EXCEPTION_INDEX

/* Adds the frame that the walk is at. An entry may cover several functions, so a symbol tells a start. */
sp_inline s64 sp_add_indexed_frame(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);

	walk->lacks_frame = false;
	if (!walk->follows_call) {
		sp_begin_name(c, walk->pc, false);
		sp_name_kernel_address(c);
		walk->lacks_frame = !sp_trace_of(c)->name.offset;
	} else if (sp_is_trampoline(walk->pc)) {
		walk->pc = SP_CALL(sp_take_replaced_address);
	}
	return sp_add_kernel_frame(c, walk->pc, walk->follows_call);
}

SP_SUBPROGRAM(sp_add_indexed_frame)

sp_inline s64 sp_walk_by_index(struct sp_scratch *c, u64 start)
{
	u64 context = (u32)sp_trace_of(c)->captured_context;

	sp_index_walk_of(c)->replaced = sp_first_replaced(c);
	if (start == SP_AT_KPROBE)
		sp_start_at_kprobe(c, context);
	else if (start == SP_AT_RETURN)
		sp_start_at_return(c, context);
	else if (!sp_start_in_tracer(c, context))
		return 0;
	sp_rolled for (int i = 0; i < SP_MOST_FRAMES; i++)
		if (!SP_CALL(sp_add_indexed_frame) || !sp_go_to_caller(c))
			break;
	return 0;
}

SP_SUBPROGRAM(sp_walk_by_index, a)

#endif

sp_inline void sp_walk_kernel_stack(struct sp_scratch *c, u64 most, enum sp_start start)
{
	sp_begin_trace(c, most);
#if SP_MAY_HAVE_EXCEPTION_INDEX
	if (sp_unwinds_by_index(c, start)) {
		SP_CALL(sp_walk_by_index, start);
		return;
	}
#endif
	SP_CALL(sp_walk_captured, start);
}

#endif
