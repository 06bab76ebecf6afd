/*
 * The kernel's return trampoline, where probes/user/thumb_callers.py has shown it to be harmless.
 *
 * On ARMv7 it resumes a probed function's caller in ARM state, even if the caller is Thumb
 * code, which kills the program. It also takes a call that longjmp has left for the one that
 * returns. A guard is a second consumer of a return probe that puts both right. It asks for no
 * breakpoints, and outlives the run until no such return is pending.
 */
#ifndef SP_THUMB_H
#define SP_THUMB_H

#include "module/compat/uprobes.h"

#ifdef CONFIG_ARM
/* For a probe that is not yet registered. Its returns go to sp_at_return_address(). */
int sp_use_trampoline(struct sp_uprobe *probe);
void sp_retire_thumb_guards(void);
#else
#define sp_use_trampoline(probe) 0
#define sp_retire_thumb_guards() do { } while (0)
#endif

#endif
