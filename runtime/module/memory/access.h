/* Checks that reads and writes of the probed code's memory share. */
#ifndef SP_ACCESS_H
#define SP_ACCESS_H

#include "module/compat/compat.h"
#include "core/values/buffer.h"
#include "core/memory/memory.h"

/* On a 32-bit kernel, an address may come zero-extended or sign-extended, but no other way. */
static inline bool sp_is_address(s64 address)
{
	return address == (long)address || (u64)address == (unsigned long)address;
}

#endif
