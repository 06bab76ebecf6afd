/*
 * On arm64 a watchpoint traps before the access, and the kernel then steps the instruction with
 * watchpoints off. Two things can keep that step from getting anywhere.
 */
#ifndef SP_WATCH_ARM64_H
#define SP_WATCH_ARM64_H

#include <linux/perf_event.h>

#ifdef CONFIG_ARM64

#include "module/compat/compat.h"

/* A trap between an exclusive load and its store makes the store fail, at every try. */
static inline bool sp_is_exclusive_access(struct pt_regs *registers)
{
	__le32 code;

	if (copy_from_kernel_nofault(&code, (void *)registers->pc, sizeof(code)))
		return false;
	return (le32_to_cpu(code) & 0x3f800000) == 0x08000000 &&
	       (le32_to_cpu(code) & 0xbfa07c00) != 0x08207c00;	/* CASP is in the same class */
}

/* Points this CPU's watchpoint where nothing goes. It cannot be removed from inside its trap. */
static inline void sp_avert(struct perf_event *event)
{
	static u64 nowhere[16] __aligned(128);

	event->pmu->del(event, 0);
	counter_arch_bp(event)->address = (unsigned long)nowhere;
	event->pmu->add(event, PERF_EF_START);
}

/* An interrupt that is waiting takes the step for itself, and the access then traps again. */
static inline bool sp_will_trap_again(struct pt_regs *registers)
{
	return interrupts_enabled(registers) && (read_sysreg(isr_el1) & PSR_I_BIT);
}

#else

#define sp_is_exclusive_access(registers) false
#define sp_avert(event) do { } while (0)
#define sp_will_trap_again(registers) false

#endif
#endif
