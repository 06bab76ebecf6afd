/* How kernels differ in letting a watchpoint have a handler. */
#ifndef SP_COMPAT_WATCHPOINTS_H
#define SP_COMPAT_WATCHPOINTS_H

#include <linux/perf_event.h>

#include "features.h"

/*
 * On x86 a watchpoint traps after the access. On arm64 it traps before, and the kernel steps past
 * only if the event seems to have perf's own handler. Until 6.10 it looked behind another,
 * for BPF's sake.
 */
#if !defined(CONFIG_ARM64)
#define SP_CAN_WATCH true
#define sp_keep_stepping(event) do { } while (0)
#elif SP_HAVE_BORROWED_OVERFLOW_HANDLER && defined(CONFIG_BPF_SYSCALL)
#define SP_CAN_WATCH true
#define sp_keep_stepping(event) ((event)->orig_overflow_handler = (event)->overflow_handler)
#else
#define SP_CAN_WATCH false
#define sp_keep_stepping(event) do { } while (0)
#endif

#endif
