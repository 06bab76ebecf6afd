/* The user stack of a profile's sample, as far as the script can unwind it. */
#ifndef SP_BPF_USER_SAMPLES_H
#define SP_BPF_USER_SAMPLES_H

#include "bpf/stacks/user_stack.h"

sp_inline void sp_walk_by_tables(struct sp_scratch *c)
{
	sp_begin_trace(c, SP_ALL_FRAMES);
	if (SP_CALL(sp_take_user_registers, false))
		sp_walk_frames(c, true);
}

/* Replaces the trace's frames with the words that say where the walk ended. */
sp_inline s64 sp_take_walk_end(struct sp_scratch *c)
{
	volatile struct sp_trace *trace = sp_trace_of(c);
	volatile u64 *words = trace->addresses;
	u64 first_frame;

	if (!trace->count)
		return 0;
	trace->count = SP_WALK_END_WORDS;
	sp_describe_end(c, words);
	if (sp_unwinder_of(c)->end != SP_STUCK || !SP_CALL(sp_find_area, words[0]))
		return 0;
	/* Above a program's first frame there are only its arguments and its environment. */
	first_frame = sp_member_word(c, sp_current_mm(c) + SP_MM_STRUCT_START_STACK);
	words[1] = trace->mapping.code.end;
	if (first_frame >= words[0] && first_frame < words[1])
		words[1] = first_frame;
	return 0;
}

SP_SUBPROGRAM(sp_take_walk_end)

#endif
