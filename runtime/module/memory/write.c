/* Linked in only for guru mode. */
#include "module/memory/access.h"
#include "module/event.h"
#include "core/memory/memory.h"

void sp_write_kernel(struct sp_context *c, s64 address, s64 size, s64 value)
{
	void *to = (void *)(unsigned long)address;
	char first;

	/* The read rules out user addresses, on which even a guarded store oopses under SMAP. */
	if (!sp_is_address(address) || copy_from_kernel_nofault(&first, to, 1) ||
	    !sp_store_in_kernel(to, value, size))
		sp_fault(c, "write", SP_KERNEL, address);
}

void sp_write_user(struct sp_context *c, s64 address, s64 size, s64 value)
{
	void __user *to = (void __user *)(unsigned long)address;

	/* A child that has yet to run is seen through its parent's memory. */
	if (!sp_is_address(address) || sp_task(c)->mm != current->mm ||
	    copy_to_user_nofault(to, &value, clamp_t(s64, size, 1, sizeof(value))))
		sp_fault(c, "write", SP_USER, address);
}
