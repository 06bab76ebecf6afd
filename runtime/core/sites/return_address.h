/* Where a uprobe may go, for an address that a running program is about to return to. */
#ifndef SP_RETURN_ADDRESS_H
#define SP_RETURN_ADDRESS_H

#include "core/stacks/image.h"
#include "core/sites/user_roles.h"

#define SP_CODE_BEFORE 8
#define SP_CODE_AROUND (SP_CODE_BEFORE + SP_LONGEST_DETOUR + 16)

/*
 * How far beyond the address the probe must go, or -1 if there is no place for it. `around` has the
 * file's bytes from SP_CODE_BEFORE before it. Only a call there proves that an instruction follows.
 * The kernel itself refuses most of those that it cannot step, and this refuses the rest.
 */
int sp_return_detour(enum sp_machine machine, u64 offset, const u8 around[SP_CODE_AROUND]);

#endif
