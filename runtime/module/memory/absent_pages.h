/*
 * Reads user memory that would fault: a handler may not take a fault, though the address is valid.
 * The data is looked for where the fault would find it, and the process is left as it was.
 */
#ifndef SP_ABSENT_PAGES_H
#define SP_ABSENT_PAGES_H

#include "module/compat/compat.h"
#include "core/context.h"

/*
 * For when copy_from_user_nofault() has failed. If this fails too, c->absent_address is where a page
 * is not resident, or 0 if the address is bad.
 */
bool sp_copy_without_faulting(struct sp_context *c, char *to, unsigned long from, u32 size);

/* It may sleep. False if the page cannot be had, or not safely. */
bool sp_fault_in(unsigned long address);

#endif
