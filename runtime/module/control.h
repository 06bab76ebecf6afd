/* What the module's parts share with main.c. */
#ifndef SP_CONTROL_H
#define SP_CONTROL_H

#include <linux/types.h>

/* The runner has been told to stop, so whoever is placing many probes can leave out the rest. */
bool sp_arming_is_cut_short(void);

/* See SP_TRY_TRAP. False after sp_refuse(). */
bool sp_try_trap(u32 address, u64 *count);

#endif
