/* What the handlers of a site in a program are given. */
#ifndef SP_USER_FRAME_H
#define SP_USER_FRAME_H

#include "module/event.h"
#include "module/sites.h"

/* The address of the probe that was hit reveals where its object was loaded. */
static inline unsigned long sp_load_bias(const struct sp_user_site *site, struct pt_regs *registers)
{
	bool is_dynamic = sp_user_objects[site->object].kind == SP_DYNAMIC;

	return is_dynamic ? instruction_pointer(registers) - site->address : 0;
}

static inline struct sp_frame sp_user_frame_of(struct pt_regs *registers, unsigned long load_bias)
{
	return (struct sp_frame){
		.registers = registers, .load_bias = load_bias, .in_user_space = true, .may_sleep = true,
	};
}

static __always_inline void sp_fire_at(const struct sp_user_site *site, struct pt_regs *registers)
{
	sp_fire(site->site, site->site->handler, sp_user_frame_of(registers, sp_load_bias(site, registers)));
}

#endif
