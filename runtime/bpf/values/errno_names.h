#ifndef SP_BPF_ERRNO_NAMES_H
#define SP_BPF_ERRNO_NAMES_H

#include "bpf/values/strings.h"
#include "core/values/errno_table.h"

sp_inline void sp_errno_name(struct sp_scratch *c, u64 to, s64 number)
{
	u64 row = sp_magnitude(number);

	row = sp_errno_row(row);
	row = sp_masked(row & sp_below_mask(row, SP_ERRNO_COUNT), 255);
	__asm__ __volatile__("if %0 < %1 goto +1; %0 = 0" : "+r"(row) : "i"(SP_ERRNO_COUNT));
	sp_assign_c_string(c, to, sp_errno_names[row], sizeof(*sp_errno_names));
}

#endif
