/* Where the kernel put the code of a site in a module. */
#ifndef SP_BPF_BIASES_H
#define SP_BPF_BIASES_H

#include "bpf/scratch.h"

SP_MAP(sp_biases, SP_ARRAY, 4, 8, SP_SITE_COUNT);

sp_inline u64 sp_module_bias(struct sp_scratch *c)
{
	u64 *bias = sp_entry_of(&sp_biases, c->site);

	return bias ? *bias : 0;
}

#endif
