/* A program's registers at a call's start and end. SP_..._AT are offsets into struct pt_regs. */
#ifndef SP_BPF_USER_REGISTERS_H
#define SP_BPF_USER_REGISTERS_H

#include "bpf/values/idle_pages.h"
#include "core/sites/user_roles.h"

/* Above its site's number, the cookie of a uprobe has these: see engines/bpf/user_programs.py. */
#define sp_popped_registers(cookie) (SP_RETURNS_POP ? (cookie) >> 32 & 0xffff : 0)
#define sp_popped_bytes(cookie) (SP_RETURNS_POP ? (cookie) >> 48 & 0xff : 0)
#define sp_role_of(cookie) ((cookie) >> 56 & 0xf)
#define SP_COOKIE_RECORDS (1ULL << 60)
#define SP_COOKIE_SHARES (1ULL << 61)
#define SP_COOKIE_REENTERS (1ULL << 62)
#define SP_COOKIE_GOROUTINE (1ULL << 63)

/* 0 if there is no such memory. */
sp_inline u64 sp_user_word(struct sp_scratch *c, u64 address)
{
	c->word = 0;
	if (bpf_probe_read_user(&c->word, SP_WORD_SIZE, address) && !sp_read_idle_number(c, SP_WORD_SIZE, address))
		return 0;
	return c->word;
}

/* A goroutine's stack moves, but the distance from its top stays. That is its second word. */
sp_inline u64 sp_place_of_call(sp_unused struct sp_scratch *c, sp_unused void *context,
			       sp_unused u64 cookie, u64 stack)
{
#ifdef SP_GOROUTINE_AT
	u64 goroutine = SP_CONTEXT_WORD(SP_GOROUTINE_AT);

	if (cookie & SP_COOKIE_GOROUTINE)
		return sp_place_in_goroutine(goroutine, sp_user_word(c, goroutine + SP_WORD_SIZE), stack);
#endif
	return stack;
}

/* These two hold while the function has no frame. */

sp_inline u64 sp_callers_stack(void *context)
{
	return SP_CONTEXT_WORD(SP_SP_AT) + SP_PUSHED_BY_CALL;
}

sp_inline u64 sp_user_return_address(sp_unused struct sp_scratch *c, void *context)
{
	return SP_PUSHED_BY_CALL ? sp_user_word(c, SP_CONTEXT_WORD(SP_SP_AT)) : SP_CONTEXT_WORD(SP_LINK_AT);
}

/* The stack pointer once the call has returned. */
sp_inline u64 sp_stack_after(void *context, u64 cookie)
{
	u64 stack = SP_CONTEXT_WORD(SP_SP_AT);

	if (sp_role_of(cookie) == SP_RETURN_ADDRESS)
		return stack;
	return stack + SP_PUSHED_BY_CALL + sp_popped_bytes(cookie);
}

/* At a return instruction. */
sp_inline u64 sp_returns_to(struct sp_scratch *c, void *context, u64 cookie)
{
	if (sp_popped_bytes(cookie))
		return sp_user_word(c, sp_stack_after(context, cookie) - SP_WORD_SIZE);
	return sp_user_return_address(c, context);
}

/* Whether a return has led here, and not a catch or a longjmp: see module/arch/. */
sp_inline bool sp_has_just_returned(struct sp_scratch *c, void *context, u64 here, bool has_unwound)
{
	if (SP_RETURNS_POP)
		return !has_unwound || SP_CONTEXT_WORD(SP_LINK_AT) == here ||
		       sp_user_word(c, SP_CONTEXT_WORD(SP_SP_AT) - SP_WORD_SIZE) == here;
	if (!SP_PUSHED_BY_CALL)
		return sp_may_be_same_return(SP_CONTEXT_WORD(SP_LINK_AT), here) ||
		       (!has_unwound && SP_CONTEXT_WORD(SP_OTHER_LINK_AT) == here);
#ifdef SP_LONGJMP_AT
	u64 resumed = SP_CONTEXT_WORD(SP_LONGJMP_AT);

	if (resumed != here && resumed - here + (64 << 10) < 128 << 10) {
		u64 call = sp_user_word(c, resumed - 6);

		if ((u8)(call >> 8) == 0xe8 || (u16)call == 0x15ff)
			return false;
	}
#endif
	return sp_may_be_same_return(sp_user_word(c, SP_CONTEXT_WORD(SP_SP_AT) - SP_WORD_SIZE), here);
}

#ifdef SP_RETURNED_AT
sp_inline void sp_set_returned(struct sp_scratch *c, u64 offset, u64 value)
{
	if (SP_WORD_SIZE == 8)
		*(volatile u64 *)sp_at(c, SP_RETURNED_AT + offset) = value;
	else
		*(volatile u32 *)sp_at(c, SP_RETURNED_AT + offset) = value;
}

/* Points c->context at the registers as the caller will have them. */
sp_inline void sp_step_return(struct sp_scratch *c, void *context, u64 cookie)
{
	u64 stack = SP_CONTEXT_WORD(SP_SP_AT);

	c->context = (u64)context;
	if (sp_role_of(cookie) == SP_RETURN_ADDRESS)
		return;
	sp_copy(sp_at(c, SP_RETURNED_AT), (void *)*(volatile u64 *)&c->context, SP_REGISTERS_SIZE);
	c->context = (u64)sp_at(c, SP_RETURNED_AT);
	sp_set_returned(c, SP_SP_AT, sp_stack_after(context, cookie));
	sp_set_returned(c, SP_PC_AT, sp_user_return_address(c, context));
	if (!sp_popped_bytes(cookie))
		return;
	/* Without branches, for the verifier: one that is not popped is read as 0 bytes. */
	sp_unrolled for (u64 i = 0; i < 16; i++) {
		u64 size = sp_masked(sp_popped_registers(cookie) >> i << 2, 4);

		bpf_probe_read_user(sp_at(c, SP_RETURNED_AT + 4 * i), size, stack);
		stack += size;
	}
}
#endif

#endif
