/* The registers of the current thread's program that struct pt_regs does not have. */
#ifndef SP_THREAD_REGISTERS_H
#define SP_THREAD_REGISTERS_H

#include "core/context.h"

s64 sp_thread_pointer(struct sp_context *c);
/* Counting the 64-bit words of all the floating-point registers. On x86 only the low ones. */
s64 sp_float_register(struct sp_context *c, s64 word);

#endif
