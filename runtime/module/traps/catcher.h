/* Takes the traps that processes run into, before the kernel makes signals of them. */
#ifndef SP_CATCHER_H
#define SP_CATCHER_H

#include <linux/ptrace.h>

#include "module/sites.h"

/* False after sp_refuse(). */
bool sp_start_catching(void);
/* No trap may be left, and sp_wait_for_trapped_threads() must have returned since. */
void sp_stop_catching(void);

/* Returns once every thread that had run into a trap has reached the catcher. */
void sp_wait_for_trapped_threads(void);

/* Runs share this, so a change to it needs a new CATCHER_VERSION. */
struct sp_hit {
	struct pt_regs *registers;
	const struct inode *inode;
	u32 offset;
	u32 runs;		/* those that are yet to see it */
	const struct sp_displaced *displaced;	/* set by any run that knows the instruction */
};

/* hit.c: runs the handlers, if this run is among `runs`. */
void sp_serve_hit(struct sp_hit *hit);
/* Sends the thread on. */
void sp_resume(const struct sp_hit *hit);

/* Set if the script has probes at return addresses. */
extern void (*sp_on_trapped_return)(struct pt_regs *registers);

#endif
