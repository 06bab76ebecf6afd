/*
 * The kernel leaves these in the processor until something else needs it, so each is read from
 * wherever it now is. Nothing here loads or saves a register.
 */
#include <linux/irqflags.h>
#include <linux/ptrace.h>
#include <linux/sched.h>

#include "module/compat/compat.h"
#include "module/memory/thread_registers.h"

#define EACH_OF_16(f) \
	f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15)
#define EACH_OF_32(f) EACH_OF_16(f) \
	f(16) f(17) f(18) f(19) f(20) f(21) f(22) f(23) f(24) f(25) f(26) f(27) f(28) f(29) f(30) f(31)

#if defined(CONFIG_X86_64)

#include <asm/msr.h>

s64 sp_thread_pointer(sp_unused struct sp_context *c)
{
	u32 low, high;

	asm volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(MSR_FS_BASE));
	return (u64)high << 32 | low;
}

static const union fpregs_state *saved_state(void)
{
#if SP_HAVE_TASK_FPU
	return &((struct fpu *)(current + 1))->fpstate->regs;
#elif SP_HAVE_FPSTATE
	return &current->thread.fpu.fpstate->regs;
#else
	return &current->thread.fpu.state;
#endif
}

static bool read_float(u32 word, u64 *value)
{
	const union fpregs_state *saved = saved_state();

#define LIVE(n) case n: asm volatile("movq %%xmm" #n ", %0" : "=r"(*value)); break;
	if (!test_thread_flag(TIF_NEED_FPU_LOAD))
		switch (word / 2) { EACH_OF_16(LIVE) }
	/* XSAVE writes nothing if all of them are zero. */
	else if (!boot_cpu_has(X86_FEATURE_XSAVE) || saved->xsave.header.xfeatures & XFEATURE_MASK_SSE)
		*value = ((const u64 *)saved->fxsave.xmm_space)[word % 32];
	return true;
}

#elif defined(CONFIG_ARM64)

s64 sp_thread_pointer(sp_unused struct sp_context *c)
{
	return test_thread_flag(TIF_32BIT) ? read_sysreg(tpidrro_el0) : read_sysreg(tpidr_el0);
}

static bool read_float(u32 word, u64 *value)
{
	register u64 result asm("x0") = 0;

/* fmov x0, dN and fmov x0, vN.d[1], which the kernel's flags keep the assembler from taking. */
#define LIVE(n)										\
	case 2 * n: asm volatile(".inst 0x9e660000 | " #n " << 5" : "=r"(result)); break;	\
	case 2 * n + 1: asm volatile(".inst 0x9eae0000 | " #n " << 5" : "=r"(result)); break;
	if (test_thread_flag(TIF_FOREIGN_FPSTATE)) {
		*value = ((const u64 *)current->thread.uw.fpsimd_state.vregs)[word % 64];
		return !test_thread_flag(TIF_SVE);
	}
	switch (word) { EACH_OF_32(LIVE) }
	*value = result;
	return true;
}

#else

s64 sp_thread_pointer(sp_unused struct sp_context *c)
{
	return current_thread_info()->tp_value[0];
}

#ifdef CONFIG_VFP
#include <asm/vfp.h>

static bool read_float(u32 word, u64 *value)
{
	u32 control;

#define LIVE(n) case n: asm volatile(".fpu vfpv3\n vmov %Q0, %R0, d" #n : "=r"(*value)); break;
	asm volatile(".fpu vfpv3\n vmrs %0, fpexc" : "=r"(control));
	if (control & FPEXC_EN) {
		switch (word) { EACH_OF_32(LIVE) }
		return true;
	}
	/* Only an SMP kernel saves them whenever it switches tasks. */
	*value = current_thread_info()->vfpstate.hard.fpregs[word % ARRAY_SIZE(current_thread_info()->vfpstate.hard.fpregs)];
	return IS_ENABLED(CONFIG_SMP);
}
#else
#define read_float(word, value) false
#endif

#endif

s64 sp_float_register(struct sp_context *c, s64 word)
{
	unsigned long flags;
	u64 value = 0;
	bool is_read;

	/* An interrupt may use them, and would then put the program's away. */
	local_irq_save(flags);
	is_read = read_float(word, &value);
	local_irq_restore(flags);
	if (!is_read)
		sp_fail(c, "the kernel has put this thread's floating-point registers out of reach");
	return value;
}
