/*
 * A return probe replaces a call's return address with that of a trampoline, and few kernels will
 * say what it was. So a script that has backtraces keeps track of the calls that it follows.
 */
#ifndef SP_KERNEL_CALLS_H
#define SP_KERNEL_CALLS_H

#include <linux/ptrace.h>

#include "core/context.h"

/* It lies just before the call's @entry values. */
struct sp_kernel_call {
	unsigned long function;
	unsigned long returns_to;
	unsigned long sp, fp;	/* the caller's */
} __aligned(8);

static inline struct sp_kernel_call *sp_call_before(void *saved)
{
	return (struct sp_kernel_call *)saved - 1;
}

struct sp_call_watcher {
	void (*begin)(struct sp_kernel_call *call, unsigned long function, struct pt_regs *registers);
	void (*end)(const struct sp_kernel_call *call);
};

/* NULL in a script without backtraces, which so pays nothing. */
extern const struct sp_call_watcher *sp_call_watcher;

/* `address` itself, unless it is a trampoline's: then the real one, or 0 if that is not known. */
unsigned long sp_returns_to(unsigned long address, unsigned long sp, unsigned long fp);

#endif
