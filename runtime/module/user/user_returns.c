/* The return instructions of programs. A handler sees the registers as the caller will have them. */
#include "module/arch/arch.h"
#include "module/user/user_frame.h"
#include "module/user/user_returns.h"

#define for_each_popped(number, popped)						\
	for (u32 left = SP_POPPED_REGISTERS ? (popped) : 0;			\
	     left && (number = __ffs(left), true); left &= left - 1)

void sp_step_return(struct sp_return_step *step, struct pt_regs *registers, u32 popped)
{
	unsigned long *words = (unsigned long *)registers, stack = user_stack_pointer(registers);
	unsigned long destination = sp_user_return_address(registers);
	u32 i, word;

	step->popped = popped;
	step->counter = instruction_pointer(registers);
	step->stack = stack;
	/* Only 32-bit ARM code pops, and pc comes last. */
	for_each_popped(i, popped) {
		step->words[i] = words[i];
		destination = words[i] = get_user(word, (u32 __user *)stack) ? 0 : word;
		stack += sizeof(word);
	}
	instruction_pointer_set(registers, destination & ~SP_MODE_BITS);
	sp_set_user_stack_pointer(registers, stack + SP_RETURN_ADDRESS_SIZE);
}

void sp_undo_return(const struct sp_return_step *step, struct pt_regs *registers)
{
	u32 i;

	for_each_popped(i, step->popped)
		((unsigned long *)registers)[i] = step->words[i];
	instruction_pointer_set(registers, step->counter);
	sp_set_user_stack_pointer(registers, step->stack);
}

void sp_fire_return(const struct sp_site *site, struct pt_regs *registers, unsigned long load_bias,
		    void *saved)
{
	struct sp_frame frame = sp_user_frame_of(registers, load_bias);

	frame.is_return = true;
	frame.saved = saved;
	sp_fire(site, site->handler, frame);
}

void sp_on_return(const struct sp_user_site *site, struct pt_regs *registers)
{
	unsigned long load_bias = sp_load_bias(site, registers);
	struct sp_return_step step;

	sp_step_return(&step, registers, site->popped);
	sp_fire_return(site->site, registers, load_bias, NULL);
	sp_undo_return(&step, registers);
}
