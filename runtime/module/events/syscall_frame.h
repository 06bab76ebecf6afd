/* The system call that the current task is making, from the tracepoints sys_enter and sys_exit. */
#ifndef SP_SYSCALL_FRAME_H
#define SP_SYSCALL_FRAME_H

#include <linux/compat.h>
#include <linux/err.h>
#include <linux/ptrace.h>
#include <linux/unistd.h>
#include <asm/syscall.h>

#define SP_SYSCALL_ARGUMENTS 6

/* It has the numbers and the registers of i386 or of ARM. x32 has x86_64's. */
static inline bool sp_is_32_bit_call(void)
{
	return !(syscall_get_arch(current) & __AUDIT_ARCH_64BIT);
}

/* Those of a 32-bit call are zero-extended, as its pointers must be. */
static inline void sp_read_syscall_arguments(struct pt_regs *registers, u64 *to)
{
	u64 mask = sp_is_32_bit_call() ? U32_MAX : U64_MAX;
	unsigned long words[SP_SYSCALL_ARGUMENTS];

	syscall_get_arguments(current, registers, words);
	for (u32 i = 0; i < SP_SYSCALL_ARGUMENTS; i++)
		to[i] = words[i] & mask;
}

/* Only errors are negative, so that an address compares equal to the program's pointers. */
static inline s64 sp_syscall_result(long result)
{
	if (!sp_is_32_bit_call())
		return result;
	return (u32)result >= (u32)-MAX_ERRNO ? (s64)(s32)result : (s64)(u32)result;
}

/* At sys_exit. After a return from a signal handler it is -1, except on ARM. */
static inline long sp_returning_syscall(struct pt_regs *registers)
{
	long number = syscall_get_nr(current, registers);

#ifdef CONFIG_ARM
	/*
	 * Older kernels note the number only if the entry was traced, so it may be that of another
	 * call. The register is right, unless the call has replaced all of them.
	 */
	bool was_exec = (number == __NR_execve || number == __NR_execveat) && !registers->ARM_r7;

	if (!was_exec && number != __NR_sigreturn && number != __NR_rt_sigreturn)
		return registers->ARM_r7;
#endif
	return number;
}

#endif
