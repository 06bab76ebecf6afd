/* raise(). With interrupts off, the kernel sends the signal once they are on again. */
#ifndef SP_BPF_SIGNALS_H
#define SP_BPF_SIGNALS_H

#include "bpf/handler.h"

SP_HELPER(117, int, send_signal_thread, u32 signal);

sp_inline void sp_send_signal(struct sp_scratch *c, s64 signal)
{
	if ((u64)signal > 64 || bpf_send_signal_thread(signal))
		sp_fail(c, SP_UNSENT_SIGNAL, signal);
}

#endif
