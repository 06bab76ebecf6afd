/*
 * Steps from a user frame to its caller's, by the rules in the images. Where there is no rule it
 * tries the frame pointer. BPF and modules share it, and each first defines:
 *
 * sp_unwind_context		the type of `c`
 * sp_unwinder_of(c)		its struct sp_unwinder
 * sp_frame_machine(c)		the enum sp_machine of the frame that is being left
 * sp_load_value(c)		replaces the unwinder's `value` with the word that it points to
 * sp_find_rule(c)		a number that stands for any rule at the unwinder's `pc`, or 0
 * sp_rule_place(rule, member)	a member of that struct sp_unwind_rule
 * sp_enter_code(c, address)	a subprogram: makes the code there current, if there is any
 * sp_is_in_file(c)		whether the current code is a file's
 * sp_replaced_return(c, sp)	a subprogram: what a return probe replaced in the call that began
 *				with this stack pointer, or 0
 */
#ifndef SP_UNWIND_STEP_H
#define SP_UNWIND_STEP_H

#include "core/dialect.h"
#include "core/stacks/unwind.h"

#define sp_abi(c) (&sp_conventions[sp_frame_machine(c)])
#define sp_register_number(number) sp_masked(number, SP_MOST_REGISTERS - 1)

/* Leaves the value of a place in the unwinder's `value`. */
sp_inline s64 sp_evaluate_place(sp_unwind_context *c, u64 place)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);
	u64 base = place & SP_BASE_MASK;

	frame->value = frame->cfa;
	if (base != SP_CFA) {
		if (!(frame->known >> base & 1))
			return false;
		frame->value = frame->registers[sp_register_number(base)];
		if (frame->stored >> base & 1 && !sp_load_value(c))
			return false;
	}
	frame->value += (s32)place >> SP_OFFSET_SHIFT;
	return !(place & SP_IS_STORED) || sp_load_value(c);
}

SP_SUBPROGRAM(sp_evaluate_place, a)

sp_inline bool sp_leave_signal_frame(sp_unwind_context *c)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);
	const u32 count = sp_abi(c)->register_count, size = sp_abi(c)->word_size;

	sp_unrolled for (u32 i = 0; i < count; i++)
		frame->registers[i] = frame->cfa + sp_signal_slot(sp_frame_machine(c), i) * size;
	frame->known = frame->stored = (1ULL << count) - 1;
	frame->follows_call = false;
	frame->value = frame->cfa + count * size;
	if (!sp_load_value(c))
		return false;
	frame->pc = frame->value;
	return true;
}

/* Registers are not loaded until a rule needs them, and most never are. */
sp_inline void sp_restore_registers(sp_unwind_context *c, unsigned long rule)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);
	const struct sp_convention *abi = sp_abi(c);

	frame->caller.known = 1ULL << abi->stack_pointer;
	frame->caller.stored = 0;
	sp_unrolled for (u32 i = 0; i < 2; i++) {
		const u64 number = abi->kept[i], bit = 1ULL << number;
		u64 place = sp_rule_place(rule, kept[i]);

		frame->caller.kept[i] = frame->registers[number];
		if (place == number) {
			frame->caller.known |= frame->known & bit;
			frame->caller.stored |= frame->stored & bit;
		} else if (SP_CALL(sp_evaluate_place, place & ~SP_IS_STORED)) {
			frame->caller.kept[i] = frame->value;
			frame->caller.known |= bit;
			frame->caller.stored |= place & SP_IS_STORED ? bit : 0;
		}
	}
	sp_unrolled for (u32 i = 0; i < 2; i++)
		frame->registers[abi->kept[i]] = frame->caller.kept[i];
	frame->registers[abi->stack_pointer] = frame->cfa;
	frame->known = frame->caller.known;
	frame->stored = frame->caller.stored;
}

sp_inline u64 sp_code_address(sp_unwind_context *c, u64 return_address)
{
	return return_address & sp_unwinder_of(c)->address_mask & ~(u64)sp_abi(c)->mode_bit;
}

/* Turns the frame into its caller's, but for the code that it is in. */
sp_inline s64 sp_apply_rule(sp_unwind_context *c)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);
	unsigned long rule = sp_find_rule(c);
	u64 place;

	frame->end = SP_STUCK;
	if (SP_CALL(sp_evaluate_place, sp_abi(c)->stack_pointer))
		frame->floor = frame->value;
	if (!rule)
		return false;
	place = sp_rule_place(rule, cfa);
	if (place == SP_NO_CALLER)
		frame->end = SP_OUTERMOST;
	if ((place & SP_ONLY_AT_CALLS && !frame->follows_call) || !SP_CALL(sp_evaluate_place, place))
		return false;
	frame->cfa = frame->value;
	place = sp_rule_place(rule, return_address);
	if (place == SP_SIGNAL_FRAME) {
		frame->end = SP_LOST;
		return sp_leave_signal_frame(c);
	}

	if (frame->cfa < frame->floor || !SP_CALL(sp_evaluate_place, place))
		return false;
	frame->pc = sp_code_address(c, frame->value);
	frame->follows_call = true;
	sp_restore_registers(c, rule);
	return true;
}

SP_SUBPROGRAM(sp_apply_rule)

/* Turns a frame into its caller's by its rule, or returns false. */
sp_inline bool sp_unwind(sp_unwind_context *c)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);

	if (!SP_CALL(sp_apply_rule))
		return false;
	/* A thread may start with a link register of 0, and jump to its first function. */
	frame->end = frame->pc ? SP_LOST : SP_OUTERMOST;
	/* The trampoline of return probes starts a page of its own. */
	if (frame->follows_call && !(frame->pc & (SP_SMALLEST_PAGE - 1)) &&
	    !(SP_CALL(sp_enter_code, frame->pc) && sp_is_in_file(c)))
		frame->pc = sp_code_address(c, SP_CALL(sp_replaced_return,
						       frame->cfa - sp_abi(c)->pushed));
	return frame->pc && SP_CALL(sp_enter_code, frame->pc - frame->follows_call);
}

/*
 * Code that keeps no frame pointer may have anything in that register, so a record counts only if it
 * leads on to another. Generated code may well have been called by such code, but has one layout.
 */
sp_inline s64 sp_read_frame_record(sp_unwind_context *c, u64 pointer, s64 saved_at, s64 address_at)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);
	const u64 size = sp_abi(c)->word_size;
	u64 record, saved;

	if (!SP_CALL(sp_evaluate_place, pointer))
		return false;
	record = frame->value;
	frame->value += saved_at * size;
	if (record & (size - 1) || frame->value - frame->floor >= SP_LARGEST_FRAME || !sp_load_value(c))
		return false;
	frame->caller.kept[0] = saved = frame->value;
	if (saved && (saved & (size - 1) || saved - record - 1 >= SP_LARGEST_FRAME) &&
	    (sp_is_in_file(c) || size == 4))
		return false;
	frame->value = record + address_at * size;
	frame->cfa = frame->value + size;
	if (!sp_load_value(c))
		return false;
	frame->caller.kept[1] = frame->value;
	frame->registers[sp_register_number(pointer)] = frame->caller.kept[0];
	frame->known = 1ULL << pointer;
	return true;
}

SP_SUBPROGRAM(sp_read_frame_record, a, b, d)

/* Whether a call comes before the return address of the record. */
sp_inline s64 sp_is_after_call(sp_unwind_context *c)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);

	frame->value = frame->pc - sp_abi(c)->word_size;
	return sp_load_value(c) &&
	       sp_ends_in_user_call(sp_frame_machine(c), frame->value, frame->caller.kept[1] & 1);
}

SP_SUBPROGRAM(sp_is_after_call)

sp_inline s64 sp_leave_by_record(sp_unwind_context *c)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);

	sp_unrolled for (u32 i = 0; i < SP_MOST_FRAME_RECORDS; i++) {
		const struct sp_frame_record record = sp_frame_records[sp_frame_machine(c)][i];

		if (!record.pointer || !SP_CALL(sp_read_frame_record, record.pointer,
						record.saved_pointer, record.return_address))
			continue;
		frame->pc = sp_code_address(c, frame->caller.kept[1]);
		frame->follows_call = true;
		frame->stored = 0;
		frame->registers[sp_abi(c)->stack_pointer] = frame->floor = frame->cfa;
		/* Only x86 always has its record at the top of the frame. */
		if (sp_abi(c)->pushed)
			frame->known |= 1ULL << sp_abi(c)->stack_pointer;
		return true;
	}
	return false;
}

/* For a frame at which sp_unwind() has failed. An interpreter may make up its return addresses. */
sp_inline bool sp_follow_frame_pointer(sp_unwind_context *c)
{
	return sp_unwinder_of(c)->end == SP_STUCK && sp_leave_by_record(c) &&
	       SP_CALL(sp_enter_code, sp_unwinder_of(c)->pc - 1) &&
	       (!sp_is_in_file(c) || SP_CALL(sp_is_after_call));
}

sp_inline u64 sp_register_value(sp_unwind_context *c, u64 number)
{
	return SP_CALL(sp_evaluate_place, number) ? sp_unwinder_of(c)->value : 0;
}

/* The second word, which is where the stack ends, is left for the caller. */
sp_inline void sp_describe_end(sp_unwind_context *c, sp_in_memory u64 *words)
{
	sp_in_memory struct sp_unwinder *frame = sp_unwinder_of(c);

	words[0] = sp_register_value(c, sp_abi(c)->stack_pointer);
	words[1] = 0;
	words[2] = frame->end;
	words[3] = sp_frame_machine(c);
	words[4] = frame->pc;
	words[5] = frame->follows_call;
	words[6] = sp_register_value(c, sp_abi(c)->kept[0]);
	words[7] = sp_register_value(c, sp_abi(c)->kept[1]);
	words[8] = sp_register_value(c, sp_abi(c)->link);
}

#endif
