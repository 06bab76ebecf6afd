/* The variance of an aggregate, in a function that is verified only once. */
#ifndef SP_BPF_VARIANCE_H
#define SP_BPF_VARIANCE_H

#include "bpf/maps/aggregates.h"

sp_inline s64 sp_work_out_variance(struct sp_scratch *c, s64 count)
{
	return sp_variance_of(SP_WORK(struct sp_variance_work), count);
}

SP_SUBPROGRAM(sp_work_out_variance, a)

sp_inline s64 sp_variance(struct sp_scratch *c, const s64 *value)
{
	if (value[SP_COUNT] < 2)
		return 0;
	sp_copy_words(c->work, value + SP_MOMENTS, sizeof(struct sp_moments));
	return SP_CALL(sp_work_out_variance, value[SP_COUNT]);
}

#endif
