/*
 * The search of core/values/regex.c, one instruction a step. Its memory is the u32s at SP_REGEX_AT. A slot
 * holds a position plus one, or 0.
 */
#ifndef SP_BPF_REGEX_H
#define SP_BPF_REGEX_H

#include "bpf/maps/elements.h"
#include "bpf/values/text.h"

enum { SP_BYTE, SP_SET, SP_PREFER_NEXT, SP_PREFER_JUMP, SP_JUMP, SP_KEEP, SP_AT_START, SP_AT_END };

/* The words of a program, before its code. */
enum { SP_INSTRUCTIONS, SP_SLOTS, SP_THREADS, SP_FIRST_BYTES, SP_CODE = SP_FIRST_BYTES + 8 };

#define SP_OPERATION_BITS 4
#define SP_MOST_SLOTS 66
#define SP_TO_FOLLOW 0xffffffffU	/* on the stack, in place of a slot to restore */
#define SP_REGEX_ITERATIONS 512

/* The words of the memory. The threads come after the stack. */
enum {
	SP_GROUPS,	/* of the last search, or 0 if it failed */
	SP_STAMP,	/* differs at each position of each search */
	SP_BEST,
	SP_WORKING = SP_BEST + SP_MOST_SLOTS,
	SP_REACHED = SP_WORKING + SP_MOST_SLOTS,
	SP_STACK = SP_REACHED + SP_MOST_INSTRUCTIONS,
	SP_FIRST_THREAD = SP_STACK + 2 * (SP_MOST_INSTRUCTIONS + 1),
};

struct sp_matching {
	u64 program;
	u64 slots;		/* 0 if any match will do */
	u64 position;
	u64 found;
	u64 has_begun_here;
	u64 top;
	u64 next_thread;	/* these took the byte before `position` */
	u64 threads_end;
	u64 waiting;		/* and these want the byte at it */
	u64 waiting_end;
	u64 spare;
};

#define sp_memory(index) (*(volatile u32 *)sp_at(c, SP_REGEX_AT + 4 * (u64)(index)))
#define sp_program(index) (*(const u32 *)sp_at(c, work->program + 4 * (u64)(index)))
#define SP_MATCHING volatile struct sp_matching *work = SP_WORK(struct sp_matching)

sp_inline bool sp_is_member(struct sp_scratch *c, u64 set, u64 byte)
{
	SP_MATCHING;

	return sp_program(set + (byte >> 5)) >> (byte & 31) & 1;
}

sp_inline void sp_copy_slots(struct sp_scratch *c, u64 to, u64 from_at)
{
	SP_MATCHING;

	if (work->slots)
		sp_copy((void *)&sp_memory(to), sp_at(c, from_at), 4 * sp_masked(work->slots, 127));
}

#define sp_move_slots(c, to, from) sp_copy_slots(c, to, SP_REGEX_AT + 4 * (u64)(from))

sp_inline void sp_push(struct sp_scratch *c, u32 slot, u32 value)
{
	SP_MATCHING;

	sp_memory(work->top) = slot;
	sp_memory(work->top + 1) = value;
	work->top += 2;
}

sp_inline void sp_follow(struct sp_scratch *c, u32 at)
{
	SP_MATCHING;
	s32 instruction = sp_program(SP_CODE + at), operand = instruction >> SP_OPERATION_BITS;
	u32 operation = instruction & ((1 << SP_OPERATION_BITS) - 1), next = at + 1;

	if (sp_memory(SP_REACHED + at) == sp_memory(SP_STAMP))
		return;
	sp_memory(SP_REACHED + at) = sp_memory(SP_STAMP);
	switch (operation) {
	case SP_BYTE:
	case SP_SET:
		sp_memory(work->waiting_end) = at;
		sp_move_slots(c, work->waiting_end + 1, SP_WORKING);
		work->waiting_end += 1 + work->slots;
		return;
	case SP_PREFER_NEXT:
		sp_push(c, SP_TO_FOLLOW, at + operand);
		break;
	case SP_PREFER_JUMP:
		sp_push(c, SP_TO_FOLLOW, next);
		next = at + operand;
		break;
	case SP_JUMP:
		next = at + operand;
		break;
	case SP_KEEP:
		sp_push(c, operand, sp_memory(SP_WORKING + operand));
		sp_memory(SP_WORKING + operand) = work->position + 1;
		break;
	case SP_AT_START:
		if (work->position)
			return;
		break;
	case SP_AT_END:
		if (work->position != sp_text(c, SP_SUBJECT_AT)->length)
			return;
		break;
	default:
		sp_move_slots(c, SP_BEST, SP_WORKING);
		work->found = true;
		return;
	}
	sp_push(c, SP_TO_FOLLOW, next);
}

sp_inline void sp_offer_byte(struct sp_scratch *c)
{
	SP_MATCHING;
	u64 thread = work->next_thread, at = sp_memory(thread);
	u64 byte = sp_byte(c, SP_SUBJECT_AT, work->position - 1), instruction = sp_program(SP_CODE + at);
	u64 operand = instruction >> SP_OPERATION_BITS;

	work->next_thread += 1 + work->slots;
	if (instruction & SP_SET ? !sp_is_member(c, SP_CODE + operand, byte) : operand != byte)
		return;
	if (work->found && work->slots && sp_memory(thread + 1) > sp_memory(SP_BEST))
		return;
	sp_move_slots(c, SP_WORKING, thread + 1);
	sp_push(c, SP_TO_FOLLOW, at + 1);
}

sp_inline void sp_begin_here(struct sp_scratch *c)
{
	SP_MATCHING;
	u64 byte = sp_byte(c, SP_SUBJECT_AT, work->position);

	work->has_begun_here = true;
	if (work->found || (work->position && byte && !sp_is_member(c, SP_FIRST_BYTES, byte)))
		return;
	sp_copy_slots(c, SP_WORKING, SP_ZEROS_AT);
	sp_push(c, SP_TO_FOLLOW, 0);
}

sp_inline bool sp_match_on(struct sp_scratch *c)
{
	SP_MATCHING;

	if (work->top > SP_STACK) {
		u32 slot = sp_memory(work->top -= 2), value = sp_memory(work->top + 1);

		if (slot == SP_TO_FOLLOW)
			sp_follow(c, value);
		else
			sp_memory(SP_WORKING + slot) = value;
	} else if (work->next_thread < work->threads_end) {
		sp_offer_byte(c);
	} else if (!work->has_begun_here) {
		sp_begin_here(c);
	} else if (!sp_byte(c, SP_SUBJECT_AT, work->position) || (work->found && !work->slots)) {
		return true;
	} else {
		work->next_thread = work->waiting;
		work->threads_end = work->waiting_end;
		work->waiting = work->waiting_end = work->spare;
		work->spare = work->next_thread;
		work->position++;
		work->has_begun_here = false;
		sp_memory(SP_STAMP)++;
	}
	return false;
}

SP_STEPS(sp_match_on, SP_REGEX_ITERATIONS)

sp_inline s64 sp_match(struct sp_scratch *c, u64 program, u64 subject, u64 keeps_groups)
{
	SP_MATCHING;

	sp_assign(c, SP_SUBJECT_AT, SP_ANY_STRING(subject));
	work->program = program;
	work->slots = sp_program(SP_SLOTS) * keeps_groups;
	work->position = work->found = work->has_begun_here = 0;
	work->next_thread = work->threads_end = 0;
	work->top = SP_STACK;
	work->waiting = work->waiting_end = SP_FIRST_THREAD;
	work->spare = SP_FIRST_THREAD + sp_program(SP_THREADS) * (1 + work->slots);
	sp_memory(SP_STAMP)++;
	if (!sp_match_on_repeatedly(c))
		sp_fail(c, SP_LONG_MATCH, SP_REGEX_ITERATIONS * SP_REGEX_ITERATIONS);
	sp_memory(SP_GROUPS) = work->found * sp_program(SP_SLOTS) / 2;
	return work->found;
}

SP_SUBPROGRAM(sp_match, a, b, d)

sp_inline void sp_match_group(struct sp_scratch *c, u64 to, u64 group)
{
	u64 groups = sp_memory(SP_GROUPS), start, end;

	if (group >= groups)
		return sp_fail(c, groups ? SP_NO_SUCH_GROUP : SP_GROUP_OF_NO_MATCH, group);
	start = sp_memory(SP_BEST + 2 * group);
	end = sp_memory(SP_BEST + 2 * group + 1);
	sp_assign_part(c, to, SP_SUBJECT_AT, start - 1, (end - start) & sp_sign_mask(-start));
}

sp_inline s64 sp_match_group_count(struct sp_scratch *c)
{
	if (!sp_memory(SP_GROUPS))
		sp_fail(c, SP_GROUPS_OF_NO_MATCH, 0);
	return sp_memory(SP_GROUPS);
}

#endif
