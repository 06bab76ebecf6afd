#ifndef SP_USER_RETURNS_H
#define SP_USER_RETURNS_H

#include "module/arch/arch.h"

/* The registers that a return has changed, as they were. */
struct sp_return_step {
	u32 popped;
	unsigned long counter, stack;
	unsigned long words[SP_POPPED_REGISTERS ?: 1];
};

/* Does to the registers what the return instruction will, which must be undone before it does. */
void sp_step_return(struct sp_return_step *step, struct pt_regs *registers, u32 popped);
void sp_undo_return(const struct sp_return_step *step, struct pt_regs *registers);

void sp_fire_return(const struct sp_site *site, struct pt_regs *registers, unsigned long load_bias,
		    void *saved);

#endif
