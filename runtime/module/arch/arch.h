/*
 * What a module must know of the processor. Each file in arch/ defines:
 *
 * SP_KERNEL_MACHINE		its row in core/stacks/conventions.h
 * SP_RETURN_ADDRESS_SIZE	the bytes that a return takes off the stack
 * SP_MODE_BITS			the bits of a program counter that are no part of its address
 * sp_entry_return_address()	where a kernel function that is just starting will return to
 * sp_entry_frame_pointer()	its caller's frame pointer
 * sp_entry_first_argument()	its first argument
 * sp_call_place()		which of a frame's two pointers the kernel's unwinder reveals
 * sp_unsigned_address()	a kernel's return address without its signature
 * sp_take_user_registers()	starts an unwinder from a process's registers
 * sp_take_user_frame()		the same, from only a stack pointer and a frame pointer
 * sp_set_user_stack_pointer()	changes a program's
 * sp_user_return_address()	where a program's function that is just starting will return to
 * sp_kept_registers()		a digest of the registers that a call must preserve
 * sp_has_just_returned()	whether a return has led here, and not a catch or a longjmp
 * SP_POPPED_REGISTERS		how many of struct pt_regs a return instruction can load
 * sp_yield_processor()		the hint that this processor waits for another
 */
#ifndef SP_ARCH_H
#define SP_ARCH_H

#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "core/stacks/backtrace.h"
#include "core/stacks/unwind.h"
#include "core/sites/user_roles.h"

/* `sp` and `fp` are DWARF numbers. */
static inline void sp_know_only_frame(struct sp_unwinder *frame, const struct sp_user_origin *origin,
				      int sp, int fp)
{
	frame->registers[sp] = origin->sp;
	frame->registers[fp] = origin->fp;
	frame->known = BIT(sp) | BIT(fp);
}

static inline unsigned long sp_digest(const unsigned long *words, u32 count)
{
	unsigned long digest = 0;

#pragma GCC unroll 16
	while (count--)
		digest = 65599 * digest + words[count];
	return digest;
}

/* It may sleep. 0 if there is no such memory. */
static inline unsigned long sp_user_word(unsigned long address)
{
	unsigned long word;

	return get_user(word, (unsigned long __user *)address) ? 0 : word;
}

#if defined(CONFIG_X86_64)
#include "module/arch/x86_64.h"
#elif defined(CONFIG_ARM64)
#include "module/arch/arm64.h"
#elif defined(CONFIG_ARM)
#include "module/arch/arm.h"
#else
#error "this processor has no file in runtime/module/arch/"
#endif

#endif
