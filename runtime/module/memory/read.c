#include "module/memory/absent_pages.h"
#include "module/memory/access.h"

bool sp_copy_memory(struct sp_context *c, enum sp_space space, void *to, s64 address, u32 size)
{
	unsigned long from = address;

	if (!sp_is_address(address)) {
		c->absent_address = 0;
		return false;
	}
	if (space == SP_USER)
		return !copy_from_user_nofault(to, (const void __user *)from, size) ||
		       sp_copy_without_faulting(c, to, from, size);
	return !copy_from_kernel_nofault(to, (const void *)from, size);
}
