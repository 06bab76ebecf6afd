/* Programs that a perf event runs. Their context leads to the registers that it interrupted. */
#ifndef SP_BPF_SAMPLES_H
#define SP_BPF_SAMPLES_H

#include "bpf/handler.h"

/* The kernel's own form of the context starts with a pointer to them. */
sp_inline void sp_find_sampled_registers(struct sp_scratch *c, void *context)
{
	c->context = (u64)context;
	c->context = sp_register(c, 0);
}

sp_inline s64 sp_sample_is_in_user_space(struct sp_scratch *c)
{
	return (sp_register(c, SP_USER_MODE_AT) & 0xf) == SP_USER_MODE;
}

#endif
