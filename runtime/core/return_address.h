/* Whether a uprobe may go at an address that a running program is about to return to. */
#ifndef SP_RETURN_ADDRESS_H
#define SP_RETURN_ADDRESS_H

#include "core/image.h"

/* The file's bytes on either side of the address. */
struct sp_code_around {
	u8 before[8];
	u8 after[8];
};

/*
 * Only a call proves that an instruction starts there. The kernel itself refuses most of those that
 * it cannot step, and this refuses the rest.
 */
bool sp_may_probe_return_address(enum sp_machine machine, u64 offset, const struct sp_code_around *code);

#endif
