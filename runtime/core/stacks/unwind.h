/* The state of a walk up a user stack. core/stacks/unwind_step.h moves it. */
#ifndef SP_UNWIND_H
#define SP_UNWIND_H

#include "core/stacks/conventions.h"

/* Executable memory of the process. */
struct sp_code {
	u64 start, end;
	const struct sp_image *image;	/* NULL if the script has none for it */
	u64 bias;			/* run-time minus link-time address */
	bool is_file;
};

enum sp_walk_end {
	SP_TOO_DEEP,
	SP_OUTERMOST,
	SP_STUCK,	/* no rule leads on, and the unwinder is still at the last frame */
	SP_LOST,	/* a rule has led to no code */
};

/* What print_user_sample() says of a walk's end. docs/reference/formats.md lists them. */
#define SP_WALK_END_WORDS 9

struct sp_unwinder {
	u64 pc;
	u64 follows_call;	/* `pc` is a return address, and not where the code was stopped */
	u64 address_mask;	/* clears pointer authentication codes */
	u64 floor;		/* no caller's frame is below this */
	u64 end;		/* an enum sp_walk_end */
	u64 known;		/* a bit for each register */
	u64 stored;		/* those of which only the address is here */
	u64 registers[SP_MOST_REGISTERS];	/* by DWARF number */

	/* The variables of one step. */
	u64 cfa, value;
	struct {
		u64 kept[2], known, stored;
	} caller;
};

#endif
