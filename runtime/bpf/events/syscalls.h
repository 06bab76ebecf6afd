/*
 * Probes on system calls. Each handler is a program on sys_enter or sys_exit, which looks the
 * call's number up before it does anything else. See module/events/syscalls.c for the rule on returns.
 */
#ifndef SP_BPF_SYSCALLS_H
#define SP_BPF_SYSCALLS_H

#include "bpf/events/arguments.h"
#include "core/syscalls/socketcall.h"

#define SP_MAX_ERRNO 4095
/* Offsets into x86_64's struct pt_regs. */
#define SP_I386_EBX 40
#define SP_I386_ECX 88

/* What a handler does for one number, in each ABI: 0 for nothing, else what these macros take apart. */
struct sp_dispatch {
	u64 found[2];
};

#define SP_FOUND_PACKED (1 << 30)
#define sp_found_site(found) (((found) & (SP_FOUND_PACKED - 1)) - 1)
#define sp_found_abi(found) ((found) >> 31 & 1)
#define sp_found_signature(found) ((found) >> 32)

SP_MAP(sp_dispatch, SP_ARRAY, 4, sizeof(struct sp_dispatch), SP_DISPATCH_COUNT);

/* A handler's rows start at `first`. The number `last` stands for all higher ones too. */
sp_inline struct sp_dispatch *sp_rows_for(u64 number, u32 first, u32 last)
{
	struct sp_dispatch *row = sp_entry_of(&sp_dispatch, first + (number < last ? number : last));

	return row && (row->found[0] | row->found[1]) ? row : NULL;
}

/*
 * The address of the call's struct pt_regs. A program that the loader may attach through perf takes
 * nothing from its context but the number at sys_enter, which is the second word of both kinds.
 */
sp_inline u64 sp_call_registers(const u64 *context)
{
	void *task;
	u64 distance;

	if (!SP_HAS_SYSCALLS_BY_PERF)
		return context[0];
	/* The verifier allows any arithmetic on the difference of two pointers, but not on one. */
	task = bpf_get_current_task_btf();
	distance = bpf_task_pt_regs(task) - (u64)task;
	SP_PIN(distance);
	return bpf_get_current_task() + distance;
}

sp_inline u32 sp_compat_register(const u64 *context, u64 offset)
{
	u32 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), sp_call_registers(context) + offset);
	return word;
}

/* Which call a socketcall stands for, or 0 if that cannot be had. */
sp_inline u64 sp_socket_call(const u64 *context)
{
	u32 which = sp_compat_register(context, SP_I386_EBX), word;

	if (bpf_probe_read_user(&word, sizeof(word), sp_compat_register(context, SP_I386_ECX)))
		return 0;
	return sp_is_socket_call(which) ? which : 0;
}

sp_inline u64 sp_find_system_call(const u64 *context, u32 first, u32 last, u64 flags_at)
{
	u64 number = context[1], which;
	struct sp_dispatch *row;

	if (SP_HAS_SOCKETCALL && number == SP_SOCKETCALL && sp_current_abi(flags_at) &&
	    (which = sp_socket_call(context))) {
		row = sp_rows_for(SP_FIRST_PACKED + which, first, last);
		return row && row->found[1] ? row->found[1] | SP_FOUND_PACKED : 0;
	}
	row = sp_rows_for(number < SP_FIRST_PACKED ? number : last, first, last);
	return row ? row->found[sp_masked(sp_current_abi(flags_at), 1)] : 0;
}

/* This spares other calls the search for a record, if no call of the handler changes its number. */
sp_inline bool sp_may_be_awaited(const u64 *context, u32 first, u32 last)
{
	u32 number = sp_compat_register(context, SP_NUMBER_REGISTER);

	return (SP_HAS_SOCKETCALL && number == SP_SOCKETCALL) ||
	       sp_rows_for(number < SP_FIRST_PACKED ? number : last, first, last);
}

sp_inline void sp_begin_call(struct sp_scratch *c, u64 found, u64 number)
{
	c->site = sp_found_site(found);
	SP_ARGUMENT(SP_CALL_NUMBER) = SP_WORD_SIZE == 8 ? (s64)number : (s32)number;
	SP_ARGUMENT(SP_CALL_ABI) = sp_found_abi(found);
	SP_ARGUMENT(SP_CALL_SIGNATURE) = sp_found_signature(found);
}

/* `native` and `compat` are the offsets of its register in each ABI. */
sp_inline void sp_load_argument(struct sp_scratch *c, const u64 *context, u64 found, u64 slot,
				u64 native, u64 compat)
{
	u64 is_compat = -SP_ARGUMENT(SP_CALL_ABI);

	c->word = 0;
	if (SP_HAS_SOCKETCALL && (found & SP_FOUND_PACKED))
		bpf_probe_read_user(&c->word, 4, sp_compat_register(context, SP_I386_ECX) + 4 * slot);
	else
		bpf_probe_read_kernel(&c->word, SP_WORD_SIZE,
				      sp_call_registers(context) + (native ^ ((native ^ compat) & is_compat)));
	SP_ARGUMENT(slot) = c->word & ~(is_compat << 32);
}

/* A 32-bit result is negative only if it is an error. */
sp_inline void sp_load_result(struct sp_scratch *c, const u64 *context)
{
	s64 result;

	if (SP_HAS_SYSCALLS_BY_PERF)
		bpf_probe_read_kernel(&c->word, 8, sp_call_registers(context) + SP_RESULT_REGISTER);
	result = SP_HAS_SYSCALLS_BY_PERF ? c->word : context[1];
	if (SP_WORD_SIZE == 4 || SP_ARGUMENT(SP_CALL_ABI))
		result = (u32)result >= (u32)-SP_MAX_ERRNO ? (s64)(s32)result : (s64)(u32)result;
	SP_ARGUMENT(SP_CALL_RESULT) = result;
}

#ifdef SP_BPF_SAVED_H
/* A thread is known by its address, since exec may change its ID. */
sp_inline struct sp_call *sp_this_system_call(struct sp_scratch *c, u32 handler)
{
	return sp_name_call(c, bpf_get_current_task(), 0, handler);
}

/* The @entry values follow these two words. */
sp_inline void sp_await_return(struct sp_scratch *c, u32 handler, u64 found)
{
	SP_LONG(SP_SAVED_AT) = found;
	SP_LONG(SP_SAVED_AT + 8) = SP_ARGUMENT(SP_CALL_NUMBER);
	if (!sp_save_call(c, sp_this_system_call(c, handler)))
		c->counts.missed++;
}

sp_inline bool sp_resume_call(struct sp_scratch *c, const u64 *context, u32 handler)
{
	if (!sp_recall_call(c, sp_this_system_call(c, handler), 1, 0))
		return false;
	sp_begin_call(c, SP_LONG(SP_SAVED_AT), SP_LONG(SP_SAVED_AT + 8));
	sp_load_result(c, context);
	return true;
}
#endif

#endif
