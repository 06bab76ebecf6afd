/* The probed code's registers, for tapsets, which cannot know that a probe has any. */
#ifndef SP_REGISTERS_H
#define SP_REGISTERS_H

#include "core/handler.h"

static inline s64 sp_checked_register(struct sp_context *c, s64 offset)
{
	if (!c->registers) {
		sp_fail(c, "this probe has no registers to read");
		return 0;
	}
	return sp_register(c, offset);
}

static inline s64 sp_has_registers(struct sp_context *c)
{
	return !!c->registers;
}

static inline s64 sp_in_user_space(struct sp_context *c)
{
	return c->in_user_space;
}

/*
 * A return address on the kernel's stack, as it was before a return probe.
 * `route` is only for the translator.
 */
s64 sp_real_return(struct sp_context *c, s64 found, s64 sp, s64 fp, struct sp_str route);

#endif
