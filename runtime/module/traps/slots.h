/* Where a process runs the instructions that traps have displaced. */
#ifndef SP_SLOTS_H
#define SP_SLOTS_H

#include <linux/types.h>

#include "module/sites.h"

#define SP_SLOT_AREA_NAME "stapy-slots-1"

/* The code for the instruction at `address` of the current process, or 0 if it can have none. */
u32 sp_slot_for(u32 address, const struct sp_displaced *displaced);

/* The address of the instruction whose code starts at `counter`, or 0. It does not sleep. */
u32 sp_origin_of_slot(u32 counter);

#endif
