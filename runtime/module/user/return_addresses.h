/* Probes on return addresses, placed as a running program first needs each, in whatever file. */
#ifndef SP_RETURN_ADDRESSES_H
#define SP_RETURN_ADDRESSES_H

#include <linux/ptrace.h>

#include "core/script.h"

/* In the current process. It may wait for the probe, and is false if there will be none. */
extern bool (*sp_probe_return_address)(unsigned long address);

/* What each such probe calls. */
void sp_at_return_address(struct pt_regs *registers);

/* The run ends with a warning if these add up to any. */
void sp_count_unseen_returns(const struct sp_site *site, int count);

#endif
