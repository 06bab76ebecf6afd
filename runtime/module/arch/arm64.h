/* See module/arch/arch.h. */
#include "module/arch/arm32_programs.h"

#define SP_KERNEL_MACHINE SP_MACHINE_ARM64
#define sp_user_machine() (sp_is_arm32_process() ? SP_MACHINE_ARM : SP_MACHINE_ARM64)
#define SP_RETURN_ADDRESS_SIZE 0
#define SP_MODE_BITS 1ULL

#define sp_entry_return_address(registers) ((registers)->regs[30])
#define sp_entry_frame_pointer(registers) ((registers)->regs[29])
#define sp_entry_first_argument(registers) ((registers)->regs[0])
/* Frame records do not reveal stack pointers. */
#define sp_call_place(sp, fp) (fp)

/* A kernel address has all its top bits set, and a signed one has its code among them. */
static inline unsigned long sp_unsigned_address(unsigned long address)
{
	return address & BIT(55) ? address | ~(BIT(vabits_actual) - 1) : 0;
}

static inline bool sp_is_arm32_process(void)
{
	return (u64)TASK_SIZE <= 1ULL << 32;
}

static inline void sp_take_user_registers(struct sp_unwinder *frame, const struct pt_regs *registers)
{
	const unsigned long *words = (const unsigned long *)registers;

	if (sp_is_arm32_process()) {
		sp_take_arm32_registers(frame, words);
		return;
	}
	/* The stack pointer comes after x30. */
	for (int i = 0; i < 32; i++)
		frame->registers[i] = words[i];
	frame->known = ~0U;
	frame->address_mask = TASK_SIZE - 1;
}

static inline void sp_take_user_frame(struct sp_unwinder *frame, const struct sp_user_origin *origin)
{
	if (sp_is_arm32_process())
		sp_take_arm32_frame(frame, origin);
	else
		sp_know_only_frame(frame, origin, 31, 29);
}

#define sp_yield_processor() cpu_relax()

#define sp_goroutine(registers) ((registers)->regs[28])
#define SP_POPPED_REGISTERS 16
#define sp_user_return_address sp_entry_return_address

/* A 32-bit program has no use for these words, so they can hold what handlers look for there. */
static inline void sp_complete_arm32_registers(struct pt_regs *registers)
{
	registers->sp = registers->regs[13];
	registers->regs[29] = registers->regs[11];
	registers->regs[30] = registers->regs[14];
	registers->regs[15] = registers->pc;
}

static inline void sp_set_user_stack_pointer(struct pt_regs *registers, unsigned long value)
{
	registers->sp = value;
	if (compat_user_mode(registers))
		registers->regs[13] = value;
}

static inline unsigned long sp_kept_registers(const struct pt_regs *registers)
{
	const unsigned long *words = (const unsigned long *)registers;

	/* The low half of a digest depends only on low halves. */
	return compat_user_mode(registers) ? (u32)sp_digest(words + 4, 8) : sp_digest(words + 19, 11);
}

/* The C library's assembly also returns through x15. */
static inline bool sp_has_just_returned(const struct pt_regs *r, unsigned long address, bool has_unwound)
{
	if (compat_user_mode(r))
		return sp_has_arm32_returned((const unsigned long *)r, address, has_unwound);
	return sp_may_be_same_return(r->regs[30], address) || (!has_unwound && r->regs[15] == address);
}
