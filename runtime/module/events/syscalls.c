/*
 * Probes on system calls. A return fires only for a call whose start was seen, and is known by the
 * record made then: by its end, exec may have changed the ABI and sigreturn the number, and a new
 * child returns from a call that it never made.
 */
#include <linux/compat.h>
#include <linux/err.h>
#include <asm/syscall.h>

#include "module/compat/compat.h"
#include "module/event.h"
#include "module/events/event_sites.h"
#include "module/probes/open_calls.h"
#include "module/events/tracepoints.h"
#include "core/syscalls/socketcall.h"

static unsigned long *register_at(void *registers, u32 offset)
{
	return registers + offset;
}

static u32 current_abi(void)
{
	return !!in_compat_syscall();
}

static u32 place_of(u32 abi, long number)
{
	u32 last = sp_syscall_abis[abi].last;

	return (unsigned long)number < SP_FIRST_PACKED ? min_t(u32, number, last) : last;
}

static bool is_socketcall(u32 abi, long number)
{
	return IS_ENABLED(CONFIG_IA32_EMULATION) && abi && number == SP_SOCKETCALL;
}

static void read_call(struct sp_syscall *call, struct pt_regs *registers, u32 abi, long number)
{
	unsigned long mask = abi ? U32_MAX : ULONG_MAX;

	for (u32 i = 0; i < SP_CALL_ARGUMENTS; i++)
		call->values[i] = *register_at(registers, sp_syscall_abis[abi].registers[i]) & mask;
	call->values[SP_CALL_NUMBER] = number;
	call->values[SP_CALL_ABI] = abi;
}

/* Replaces the arguments of a socketcall with those that it points to, and gives their place. */
static u32 unpack(struct sp_syscall *call)
{
	u64 which = call->values[0];
	u32 words[SP_CALL_ARGUMENTS] = { 0 };

	if (!sp_is_socket_call(which) ||
	    copy_from_user_nofault(words, u64_to_user_ptr(call->values[1]),
				   sp_socket_argument_count(which) * sizeof(*words)))
		return place_of(1, SP_SOCKETCALL);
	for (u32 i = 0; i < SP_CALL_ARGUMENTS; i++)
		call->values[i] = words[i];
	return min_t(u32, SP_FIRST_PACKED + which, sp_syscall_abis[1].last);
}

static struct sp_frame frame_of(struct sp_syscall *call, struct pt_regs *registers, void *saved)
{
	return (struct sp_frame){
		.registers = registers,
		.saved = saved,
		.arguments = call->values,
		.in_user_space = true,
		.in_system_call = true,
		.may_sleep = SP_HAVE_FAULTABLE_TRACEPOINTS,
	};
}

static void await_return(struct sp_syscall *call, struct pt_regs *registers, u32 run)
{
	struct sp_open_call *open = sp_open_call();
	void *saved;

	if (!open) {
		sp_count_missed(1);
		return;
	}
	open->run = run;
	open->abi = call->values[SP_CALL_ABI];
	open->number = call->values[SP_CALL_NUMBER];
	saved = open->saved;
	for (const struct sp_syscall_site *each = &sp_syscall_sites[run]; each->site; each++) {
		call->parameters = each->parameters;
		if (each->entry.handler)
			sp_fire_entry(each->site, &each->entry, frame_of(call, registers, saved));
		saved += each->entry.size;
	}
}

static void on_enter(__always_unused void *data, struct pt_regs *registers, long number)
{
	u32 abi = current_abi(), place = place_of(abi, number), entries, returns;
	bool is_packed = is_socketcall(abi, number);
	struct sp_syscall call;

	if (is_packed) {
		read_call(&call, registers, abi, number);
		place = unpack(&call);
	}
	entries = sp_syscall_abis[abi].entries[place];
	returns = sp_syscall_abis[abi].returns[place];
	if (!(entries | returns) || !READ_ONCE(sp_session.running))
		return;
	if (!is_packed)
		read_call(&call, registers, abi, number);
	for (const struct sp_syscall_site *each = &sp_syscall_sites[entries]; each->site; each++) {
		call.parameters = each->parameters;
		sp_fire(each->site, each->site->handler, frame_of(&call, registers, NULL));
	}
	if (returns)
		await_return(&call, registers, returns);
}

/* A 32-bit result is negative only if it is an error: mmap2 gives addresses above 2 GB. */
static s64 widened(long result, u32 abi)
{
	if (!abi && sizeof(result) == sizeof(s64))
		return result;
	return (u32)result >= (u32)-MAX_ERRNO ? (s64)(s32)result : (s64)(u32)result;
}

static void on_exit(__always_unused void *data, struct pt_regs *registers, long result)
{
	long number = syscall_get_nr(current, registers);
	const struct sp_syscall_site *each;
	u32 abi = current_abi();
	struct sp_open_call *open;
	struct sp_syscall call;
	s64 *saved;

	/* Only exec, which gives 0, and sigreturn, which leaves -1, change what the call seems to be. */
	if (result && number >= 0 && !is_socketcall(abi, number) &&
	    !sp_syscall_abis[abi].returns[place_of(abi, number)])
		return;
	open = sp_find_open_call();
	if (!open)
		return;
	call.values[SP_CALL_NUMBER] = open->number;
	call.values[SP_CALL_RESULT] = widened(result, open->abi);
	call.values[SP_CALL_ABI] = open->abi;
	saved = open->saved;
	for (each = &sp_syscall_sites[open->run]; each->site; each++) {
		struct sp_frame frame = frame_of(&call, registers, saved);

		frame.is_return = true;
		if (!each->entry.handler || *saved)
			sp_fire(each->site, each->site->handler, frame);
		saved += each->entry.size / sizeof(*saved);
	}
	sp_close_call(open);
}

static void change_call(struct sp_context *c, s64 number, s64 value)
{
	const struct sp_syscall_abi *abi = &sp_syscall_abis[c->arguments[SP_CALL_ABI]];
	unsigned long word = abi == sp_syscall_abis ? (unsigned long)value : (u32)value;
	bool is_result = number == SP_CALL_RESULT;

	if (!is_result && is_socketcall(c->arguments[SP_CALL_ABI], c->arguments[SP_CALL_NUMBER])) {
		sp_fail(c, "the arguments of i386's socketcall cannot be changed");
		return;
	}
	*register_at(c->registers, is_result ? abi->result_register : abi->registers[number]) = word;
	if (!number && abi == sp_syscall_abis)
		sp_pass_first_argument((struct pt_regs *)c->registers);
	((u64 *)c->arguments)[number] = is_result ? value : word;
}

static struct sp_hook enter_hook = SP_HOOK(sys_enter, on_enter);
static struct sp_hook exit_hook = SP_HOOK(sys_exit, on_exit);

/* Tells whether any return is probed, and how much room the @entry values of one call can take. */
static bool survey_returns(u32 *most_saved)
{
	bool found = false;

	for (u32 abi = 0; abi < sp_syscall_abi_count; abi++) {
		for (u32 place = 0; place <= sp_syscall_abis[abi].last; place++) {
			u32 run = sp_syscall_abis[abi].returns[place], size = 0;

			found |= run != 0;
			while (sp_syscall_sites[run].site)
				size += sp_syscall_sites[run++].entry.size;
			*most_saved = max(*most_saved, size);
		}
	}
	return found;
}

static void disarm(void)
{
	sp_detach_hook(&enter_hook);
	sp_detach_hook(&exit_hook);
	sp_wait_for_hooks();
	sp_destroy_open_calls();
}

static bool arm(void)
{
	u32 saved_size = 0;
	bool is_ready = !survey_returns(&saved_size) ||
			(sp_create_open_calls(saved_size) && sp_attach_hook(&exit_hook));

	sp_change_system_call = change_call;
	if (is_ready && sp_attach_hook(&enter_hook))
		return true;
	disarm();
	return false;
}

const struct sp_family sp_syscall_family = { .arm = arm, .disarm = disarm };
