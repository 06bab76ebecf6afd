/* The instructions of 32-bit ARM programs that the module carries out itself, on saved registers. */
#ifndef SP_STEPS_H
#define SP_STEPS_H

#include <linux/ptrace.h>

#include "module/sites.h"

#define SP_ALWAYS 0xe

/* Both kinds of ARM kernel keep a program's CPSR in this layout. */
#ifdef CONFIG_ARM
#define sp_status(registers) ((registers)->ARM_cpsr)
#else
#define sp_status(registers) ((registers)->pstate)
#endif
#define SP_THUMB_STATE 0x20
#define SP_IT_STATE 0x0600fc00

bool sp_condition_holds(u32 condition, u32 status);

/* For the last instruction of an IT block. */
static inline u32 sp_it_condition(u32 status)
{
	return status >> 12 & 0xf;
}

enum sp_mobility { SP_RUNS_ANYWHERE, SP_SIMULATED, SP_INVISIBLE, SP_IMMOBILE, SP_UNDEFINED };

/*
 * For an instruction that the translator has not seen. It is SP_INVISIBLE if it cannot be moved, but
 * changes nothing that a handler can see, so that a trap can go after it.
 */
enum sp_mobility sp_mobility_of(const struct sp_displaced *instruction);

/* The size of the constant among the code that an instruction at `address` refers to, or 0. */
u32 sp_constant_of(const struct sp_displaced *instruction, u32 address, u32 *start);

/* For one that is SP_SIMULATED, as `it` is. */
void sp_simulate(const struct sp_displaced *instruction, struct pt_regs *registers);

#endif
