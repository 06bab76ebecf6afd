#ifndef SP_BPF_SYSCALL_NAMES_H
#define SP_BPF_SYSCALL_NAMES_H

#include "bpf/values/strings.h"

/* By number and then by ABI. The last number stands for all higher ones too. */
SP_MAP(sp_call_names, SP_ARRAY, 4, SP_CALL_NAME_WIDTH, 2 * (SP_LAST_NAMED_CALL + 1));

sp_inline void sp_syscall_name(struct sp_scratch *c, u64 to, u64 number, u64 abi)
{
	u64 row = number < SP_LAST_NAMED_CALL ? number : SP_LAST_NAMED_CALL;
	const char *name = sp_entry_of(&sp_call_names, 2 * row + abi);

	if (name)
		sp_assign_c_string(c, to, name, SP_CALL_NAME_WIDTH);
}

#endif
