/*
 * Every way of matching advances in step, a byte at a time, so nothing is tried twice. A search
 * tracks no groups: they are found by a second one, on a copy of the subject, if they are asked for.
 */
#include "core/values/regex.h"

#include "core/values/buffer.h"

enum operation { BYTE, SET, PREFER_NEXT, PREFER_JUMP, JUMP, SAVE, AT_START, AT_END, MATCH };

#define OPERATION_BITS 4
#define UNSET (~0U)

struct program {
	u32 instructions;
	u32 slots;		/* a start and an end for each group */
	u32 threads;		/* instructions that take a byte */
	u32 first_bytes[8];	/* where a match can begin, the subject's ends aside */
	u32 code[];		/* then the sets, of 256 bits each */
};

/* This is c->regex_space. The subject's copy comes after what start_search() divides up. */
struct last_match {
	const struct program *program;	/* NULL if there was no match */
	u32 length;
	u32 has_groups;
	u32 words[];			/* the groups' slots come first */
};

/* In order of preference. Each is an instruction's index, and then its slots. */
struct threads {
	u32 *start;
	u32 *end;
};

struct search {
	const struct program *program;
	struct sp_str subject;
	u32 position;
	u32 slots;		/* 0 if any match will do */
	bool found;
	u32 *best;
	u32 *working;		/* the slots of the thread being followed */
	u32 *reached_at;	/* for each instruction, the last position at which a thread did */
	u32 *stack;
	struct threads waiting;	/* for the byte at `position` */
	u32 *spare;
};

static void start_search(struct search *search, struct last_match *space,
			 const struct program *program, struct sp_str subject)
{
	*search = (struct search){ .program = program, .subject = subject, .best = space->words };
	search->working = search->best + program->slots;
	search->reached_at = search->working + program->slots;
	search->stack = search->reached_at + program->instructions;
	search->waiting.start = search->stack + 2 * program->instructions;
	search->waiting.end = search->waiting.start;
	search->spare = search->waiting.start + program->threads * (1 + program->slots);
}

static char *subject_copy(struct last_match *space)
{
	const struct program *program = space->program;

	return (char *)(space->words + 2 * program->slots + 3 * program->instructions +
			2 * program->threads * (1 + program->slots));
}

static enum operation operation_of(u32 instruction)
{
	return instruction & ((1 << OPERATION_BITS) - 1);
}

static int operand_of(u32 instruction)
{
	return (s32)instruction >> OPERATION_BITS;
}

static bool is_member(const u32 *set, u8 byte)
{
	return set[byte >> 5] >> (byte & 31) & 1;
}

static void copy_slots(const struct search *search, u32 *to, const u32 *from)
{
	for (u32 i = 0; i < search->slots; i++)
		to[i] = from[i];
}

static bool starts_after_best(const struct search *search, const u32 *slots)
{
	return search->found && search->slots && slots[0] > search->best[0];
}

static u32 *push(u32 *top, u32 slot, u32 value)
{
	top[0] = slot;
	top[1] = value;
	return top + 2;
}

/*
 * Follows one path until it needs a byte or ends. It leaves on the stack the slots to restore and,
 * with UNSET for a slot, the other branches. An instruction is reached once, and pushes once.
 */
static u32 *follow_path(struct search *search, u32 at, u32 *top)
{
	while (search->reached_at[at] != search->position) {
		u32 instruction = search->program->code[at];
		int operand = operand_of(instruction), step = 1;

		search->reached_at[at] = search->position;
		switch (operation_of(instruction)) {
		case BYTE:
		case SET:
			*search->waiting.end = at;
			copy_slots(search, search->waiting.end + 1, search->working);
			search->waiting.end += 1 + search->slots;
			return top;
		case PREFER_NEXT:
			top = push(top, UNSET, at + operand);
			break;
		case PREFER_JUMP:
			top = push(top, UNSET, at + 1);
			step = operand;
			break;
		case JUMP:
			step = operand;
			break;
		case SAVE:
			if (search->slots) {
				top = push(top, operand, search->working[operand]);
				search->working[operand] = search->position;
			}
			break;
		case AT_START:
			if (search->position)
				return top;
			break;
		case AT_END:
			if (search->position != search->subject.length)
				return top;
			break;
		case MATCH:
			copy_slots(search, search->best, search->working);
			search->found = true;
			return top;
		}
		at += step;
	}
	return top;
}

static void follow(struct search *search, u32 at)
{
	u32 *top = push(search->stack, UNSET, at);

	while (top > search->stack) {
		top -= 2;
		if (top[0] == UNSET)
			top = follow_path(search, top[1], top);
		else
			search->working[top[0]] = top[1];
	}
}

static void take_byte(struct search *search)
{
	const u32 *code = search->program->code;
	u8 byte = search->subject.text[search->position++];
	struct threads before = search->waiting;

	search->waiting = (struct threads){ search->spare, search->spare };
	search->spare = before.start;
	for (u32 *thread = before.start; thread < before.end; thread += 1 + search->slots) {
		int operand = operand_of(code[*thread]);
		bool accepts = operation_of(code[*thread]) == BYTE ? operand == byte :
								     is_member(code + operand, byte);

		if (accepts && !starts_after_best(search, thread + 1)) {
			copy_slots(search, search->working, thread + 1);
			follow(search, *thread + 1);
		}
	}
}

static bool can_begin_here(const struct search *search)
{
	return !search->position || search->position == search->subject.length ||
	       is_member(search->program->first_bytes, search->subject.text[search->position]);
}

static bool run(struct search *search)
{
	__builtin_memset(search->reached_at, 0xff, search->program->instructions * sizeof(u32));
	for (;;) {
		if (!search->found && can_begin_here(search)) {
			for (u32 i = 0; i < search->slots; i++)
				search->working[i] = UNSET;
			follow(search, 0);
		}
		if (search->position == search->subject.length || (search->found && !search->slots))
			return search->found;
		if (search->waiting.end == search->waiting.start)
			search->position++;
		else
			take_byte(search);
	}
}

s64 sp_match(struct sp_context *c, const u32 *program, struct sp_str subject)
{
	struct last_match *last = c->regex_space;
	struct search search;

	start_search(&search, last, (const struct program *)program, subject);
	last->program = run(&search) ? search.program : NULL;
	if (!last->program)
		return 0;
	last->has_groups = false;
	last->length = subject.length < sp_script.max_string ? subject.length : sp_script.max_string;
	__builtin_memcpy(subject_copy(last), subject.text, last->length);
	return 1;
}

static void find_groups(struct last_match *last)
{
	struct search search;

	start_search(&search, last, last->program,
		     (struct sp_str){ subject_copy(last), last->length });
	search.slots = last->program->slots;
	__builtin_memset(search.best, 0xff, search.slots * sizeof(u32));
	run(&search);
	last->has_groups = true;
}

void sp_match_group(struct sp_context *c, struct sp_buffer *text, s64 group)
{
	struct last_match *last = c->regex_space;
	u32 start, end;

	sp_truncate(text, 0);
	if (!last->program) {
		sp_fail(c, "Attempted to get subexpression %d from failed match", SP_NUMBER(group));
		return;
	}
	if ((u64)group >= last->program->slots / 2) {
		sp_fail(c, "Attempted to get nonexistent subexpression %d", SP_NUMBER(group));
		return;
	}
	if (!last->has_groups)
		find_groups(last);
	start = last->words[2 * group];
	end = last->words[2 * group + 1];
	if (start != UNSET)
		sp_assign(text, (struct sp_str){ subject_copy(last) + start, end - start });
}

s64 sp_match_group_count(struct sp_context *c)
{
	const struct last_match *last = c->regex_space;

	if (last->program)
		return last->program->slots / 2;
	sp_fail(c, "Attempted to get subexpression count from failed match");
	return 0;
}
