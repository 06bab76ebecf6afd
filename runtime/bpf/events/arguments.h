/* The values that a tracepoint or a system call comes with, as in core/syscalls/events.h. */
#ifndef SP_BPF_ARGUMENTS_H
#define SP_BPF_ARGUMENTS_H

#include "bpf/handler.h"

enum { SP_CALL_ARGUMENTS = 6, SP_CALL_NUMBER = 6, SP_CALL_RESULT, SP_CALL_ABI, SP_CALL_SIGNATURE };

#define SP_ARGUMENT(number) SP_LONG(SP_ARGUMENTS_AT + 8 * (number))

/* 1 in a 32-bit call on a 64-bit kernel, else 0. */
sp_inline u64 sp_current_abi(u64 flags_at)
{
	u32 flags = 0;

	if (SP_WORD_SIZE == 8)
		bpf_probe_read_kernel(&flags, sizeof(flags), bpf_get_current_task() + flags_at);
	return flags >> SP_ABI_FLAG & 1;
}

#endif
