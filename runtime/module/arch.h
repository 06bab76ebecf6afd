/*
 * What a module must know of the processor. Each file in arch/ defines:
 *
 * SP_KERNEL_MACHINE		its row in core/conventions.h
 * SP_RETURN_ADDRESS_SIZE	the bytes that a return takes off the stack
 * SP_MODE_BITS			the bits of a program counter that are no part of its address
 * sp_entry_return_address()	where a kernel function that is just starting will return to
 * sp_entry_frame_pointer()	its caller's frame pointer
 * sp_entry_first_argument()	its first argument
 * sp_call_place()		which of a frame's two pointers the kernel's unwinder reveals
 * sp_take_user_registers()	starts an unwinder from a process's registers
 * sp_take_user_frame()		the same, from only a stack pointer and a frame pointer
 */
#ifndef SP_ARCH_H
#define SP_ARCH_H

#include <linux/ptrace.h>
#include <linux/sched.h>

#include "core/backtrace.h"
#include "core/unwind.h"

/* `sp` and `fp` are DWARF numbers. */
static inline void sp_know_only_frame(struct sp_unwinder *frame, const struct sp_user_origin *origin,
				      int sp, int fp)
{
	frame->registers[sp] = origin->sp;
	frame->registers[fp] = origin->fp;
	frame->known = BIT(sp) | BIT(fp);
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
