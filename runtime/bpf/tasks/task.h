/* The current task. */
#ifndef SP_BPF_TASK_H
#define SP_BPF_TASK_H

#include "bpf/handler.h"

#define SP_TASK_NAME_SIZE 16

sp_inline u64 sp_fetch(u64 address, u32 size)
{
	u64 value = 0;

	bpf_probe_read_kernel(&value, size, address);
	return value;
}

/* All the bits below the highest of the first NUL; or all 64. `ones` has 1 in each byte. */
sp_inline u64 sp_until_nul(u64 word, u64 ones)
{
	u64 nuls = (word - ones) & ~word & ones << 7, negated = -nuls;

	/* Or the compiler would find a longer way. */
	SP_PIN(negated);
	return (nuls & negated) - 1;
}

/* Its NUL may be followed by what is left of an earlier name. */
sp_inline const volatile u64 *sp_task_name(sp_unused u64 *room)
{
#ifdef SP_TASK_NAME_AT
	if (SP_HAS_TYPED_TASK)
		return bpf_get_current_task_btf() + SP_TASK_NAME_AT;
	bpf_probe_read_kernel(room, SP_TASK_NAME_SIZE, bpf_get_current_task() + SP_TASK_NAME_AT);
#else
	bpf_get_current_comm(room, SP_TASK_NAME_SIZE);
#endif
	return room;
}

sp_inline void sp_execname(struct sp_scratch *c, u64 to)
{
	struct sp_bpf_text *name = sp_text(c, to);
	u64 *words = (u64 *)name->text;
	const volatile u64 *found = sp_task_name(words);
	u64 first = found[0], second = found[1] << 8, ones = 0x0101010101010101ULL;
	u64 in_first, in_second;

	SP_PIN(second);
	SP_PIN(ones);
	second >>= 8;
	in_first = sp_until_nul(first, ones);
	in_second = sp_until_nul(second, ones) & sp_sign_mask(in_first);
	words[0] = first & in_first;
	words[1] = second & in_second;
	name->length = ((in_first >> 7 & ones) + (in_second >> 7 & ones)) * ones >> 56;
}

/* For a handler that asks more than once. It starts by forgetting the last hit's. */
#define SP_KEPT_NAME_AT __builtin_offsetof(struct sp_scratch, task_name)

sp_inline void sp_kept_execname(struct sp_scratch *c, u64 to)
{
	if (!c->knows_task_name)
		sp_execname(c, SP_KEPT_NAME_AT);
	c->knows_task_name = true;
	sp_barrier();
	sp_assign(c, to, SP_STRING(SP_KEPT_NAME_AT, SP_TASK_NAME_SIZE - 1));
}

sp_inline s64 sp_task_current(sp_unused struct sp_scratch *c)
{
	return sp_kernel_word(bpf_get_current_task());
}

/* A member of something that the current task keeps alive. */
sp_inline u64 sp_member(struct sp_scratch *c, u64 address, u64 size)
{
	c->word = 0;
	bpf_probe_read_kernel(&c->word, size, address);
	return c->word;
}

/* The address that a pointer in the current task_struct holds. */
sp_inline u64 sp_task_pointer(struct sp_scratch *c, u64 offset)
{
	return sp_member(c, bpf_get_current_task() + offset, SP_WORD_SIZE);
}

/* An ID in the structure that the current task points to. */
sp_inline s64 sp_task_id(struct sp_scratch *c, u64 pointer_offset, u64 offset)
{
	return sp_member(c, sp_task_pointer(c, pointer_offset) + offset, sizeof(u32));
}

sp_inline void sp_pexecname(struct sp_scratch *c, u64 to, u64 parent_offset, u64 name_offset)
{
	u64 name = sp_task_pointer(c, parent_offset) + name_offset;

	sp_assign_c_string(c, to, (const void *)name, SP_TASK_NAME_SIZE);
}

/* Of a task's program. emit/bpf/kernel/thread_flags.py chooses the way. */
sp_traceable_inline s64 sp_word_size_of(sp_unused u64 task)
{
#if defined(SP_COMPAT_TASK_FLAG)
	/* On 64-bit kernels, a task_struct starts with its thread's flags. */
	return 8 >> (sp_fetch(task, SP_WORD_SIZE) >> SP_COMPAT_TASK_FLAG & 1);
#elif defined(SP_ADDRESS_SPACE_AT)
	u64 space = sp_fetch(task + SP_ADDRESS_SPACE_AT, SP_WORD_SIZE);

	return space && sp_fetch(space + SP_ADDRESS_SPACE_SIZE_AT, SP_WORD_SIZE) <= 1ULL << 32 ? 4 : 8;
#else
	return SP_WORD_SIZE;
#endif
}

#endif
