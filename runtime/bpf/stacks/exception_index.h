/*
 * Unwinds an ARMv7 kernel by its exception index, as "Exception Handling ABI for the Arm Architecture"
 * describes it. The kernel's own unwinder gets wrong registers in a tracepoint and in a return probe,
 * and stops at a return address that a return probe has replaced.
 */
#ifndef SP_BPF_EXCEPTION_INDEX_H
#define SP_BPF_EXCEPTION_INDEX_H

#include "bpf/stacks/traces.h"

enum { SP_ARM_FP = 11, SP_ARM_SP = 13, SP_ARM_LR, SP_ARM_PC, SP_ARM_REGISTERS };

#define SP_CANNOT_UNWIND 1
#define SP_MOST_INSTRUCTIONS_IN_ENTRY 32
#define SP_MOST_PROBES_ON_A_RETURN 32
/* The interpreter's frame holds a program's stack and its registers. */
#define SP_WORDS_BELOW_CONTEXT 256

struct sp_index_walk {
	u64 pc, follows_call;
	u64 lacks_frame;	/* the function was stopped at its first instruction */
	u64 registers[SP_ARM_REGISTERS];
	u64 words, next, end;	/* the instructions: their address, and two offsets from it */
	u64 replaced;		/* the next node in the task's list of replaced return addresses */
};

_Static_assert(sizeof(struct sp_index_walk) <= sizeof(struct sp_bpf_unwinder), "it borrows that room");

#define sp_index_walk_of(c) ((volatile struct sp_index_walk *)&sp_trace_of(c)->unwinder)
#define sp_word32(address) sp_member(c, (u32)(address), sizeof(u32))
#define sp_of_index(member) sp_table_member(struct sp_bpf_index, index, member)

/* Where the 31-bit offset at `address` leads. */
sp_inline u64 sp_follow_offset(struct sp_scratch *c, u64 address)
{
	return (u32)(address + ((s64)(sp_word32(address) << 33) >> 33));
}

/* Returns the address of the entry that covers `pc`, or 0. */
sp_inline s64 sp_find_entry(struct sp_scratch *c, u64 pc)
{
	volatile struct search { u64 low, high; } *range = SP_WORK(struct search);
	u64 count = SP_CALL(sp_count_keys, sp_setting(indexes), sp_setting(index_count),
			    sizeof(struct sp_bpf_index), pc);
	u64 index = sp_setting(indexes) + (count - 1) * sizeof(struct sp_bpf_index), entries;

	if (!count || pc >= sp_of_index(end))
		return 0;
	entries = sp_of_index(entries);
	range->low = 0;
	range->high = sp_of_index(count);
	sp_rolled for (int i = 0; i < 32 && range->low < range->high; i++) {
		u64 middle = (range->low + range->high) / 2;

		if (sp_follow_offset(c, entries + middle * SP_INDEX_ENTRY_SIZE) <= pc)
			range->low = middle + 1;
		else
			range->high = middle;
	}
	return range->low ? entries + (range->low - 1) * SP_INDEX_ENTRY_SIZE : 0;
}

SP_SUBPROGRAM(sp_find_entry, a)

/* Each word has its first instruction in its highest byte. */
sp_inline u64 sp_next_instruction(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);

	return sp_member(c, walk->words + (walk->next++ ^ 3), 1);
}

sp_inline void sp_pop_registers(struct sp_scratch *c, u64 mask)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	u64 stack = walk->registers[SP_ARM_SP];

	/* Without a branch, which would double the verifier's paths at each register. */
	sp_rolled for (u64 i = 0; i < SP_ARM_REGISTERS; i++) {
		volatile u64 *each = &walk->registers[sp_masked(i, SP_ARM_REGISTERS - 1)];
		u64 is_popped = -(mask >> i & 1);

		SP_PIN(is_popped);
		*each ^= (*each ^ sp_word32(stack)) & is_popped;
		stack += sizeof(u32) & is_popped;
	}
	if (!(mask & 1 << SP_ARM_SP))
		walk->registers[SP_ARM_SP] = stack;
}

/* Runs one. False if it is none that the kernel's code has. */
sp_inline s64 sp_run_unwind_instruction(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	volatile u64 *stack = &walk->registers[SP_ARM_SP];
	u64 code = sp_next_instruction(c), popped = 0;

	if (code < 0x40) {
		*stack += 4 * code + 4;
	} else if (code < 0x80) {
		*stack -= 4 * (code & 0x3f) + 4;
	} else if (code < 0x90) {
		popped = (code & 0xf) << 12 | sp_next_instruction(c) << 4;
		if (!popped)
			return false;
	} else if (code < 0xa0) {
		*stack = walk->registers[sp_masked(code, SP_ARM_REGISTERS - 1)];
	} else if (code < 0xb0) {
		popped = ((2 << (code & 7)) - 1) << 4 | (code >> 3 & 1) << SP_ARM_LR;
	} else if (code == 0xb0) {
		walk->next = walk->end;
	} else if (code == 0xb1) {
		popped = sp_next_instruction(c) & 0xf;
	} else if (code == 0xb2) {
		/* Two bytes of LEB128 reach beyond any stack of the kernel's. */
		u64 low = sp_next_instruction(c), high = low & 0x80 ? sp_next_instruction(c) : 0;

		*stack += 0x204 + 4 * (high << 7 | (low & 0x7f));
	} else {
		return false;
	}
	if (popped)
		sp_pop_registers(c, popped);
	return true;
}

SP_SUBPROGRAM(sp_run_unwind_instruction)

/* Leaves the caller's address in the program counter or, if that is 0, in the link register. */
sp_inline s64 sp_run_entry(struct sp_scratch *c, u64 entry)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	u64 first = sp_word32(entry + sizeof(u32));

	walk->registers[SP_ARM_PC] = 0;
	if (walk->lacks_frame)
		return true;
	if (!entry || first == SP_CANNOT_UNWIND)
		return false;
	walk->words = first >> 31 ? entry + sizeof(u32) : sp_follow_offset(c, entry + sizeof(u32));
	first = sp_word32(walk->words);
	if (first >> 25 != 0x80 >> 1)
		return false;
	/* The second of the two compact models gives a count of further words. */
	walk->next = first >> 24 & 1 ? 2 : 1;
	walk->end = sizeof(u32) * (1 + (first >> 24 & 1 ? first >> 16 & 0xff : 0));
	sp_rolled for (int i = 0; i < SP_MOST_INSTRUCTIONS_IN_ENTRY && walk->next < walk->end; i++)
		if (!SP_CALL(sp_run_unwind_instruction))
			return false;
	return walk->next >= walk->end;
}

SP_SUBPROGRAM(sp_run_entry, a)

#ifdef SP_KRETPROBE_INSTANCE_LLIST

#define sp_first_replaced(c) sp_task_pointer(c, SP_TASK_STRUCT_KRETPROBE_INSTANCES)
#define sp_of_instance(node, member) \
	sp_word32((node) - SP_KRETPROBE_INSTANCE_LLIST + SP_KRETPROBE_INSTANCE_##member)

/* Takes the next real address off the list. With several probes on a return, only the last has it. */
sp_inline s64 sp_take_replaced_address(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);

	sp_rolled for (int i = 0; i < SP_MOST_PROBES_ON_A_RETURN && walk->replaced; i++) {
		u64 address = sp_of_instance(walk->replaced, RET_ADDR) & ~1;

		walk->replaced = sp_word32(walk->replaced);
		if (address != walk->pc)
			return address;
	}
	return 0;
}

/*
 * The call that is returning is still on the list, once for each probe. Those that have run, and the
 * last, hold its real address. If the first probe comes again, that is an outer call of a recursion.
 */
sp_inline s64 sp_pass_own_return(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	u64 node = walk->replaced, first_probe = sp_of_instance(node, RPH);

	sp_rolled for (int i = 0; i < SP_MOST_PROBES_ON_A_RETURN && node; i++) {
		u64 address = sp_of_instance(node, RET_ADDR) & ~1;

		if (i && sp_of_instance(node, RPH) == first_probe)
			break;
		node = sp_word32(node);
		if (address == walk->pc)
			walk->replaced = node;
		else if (!sp_is_trampoline(address))
			break;
	}
	return 0;
}

#else

/* Before Linux 5.11, or without the kernel's types. */
#define sp_first_replaced(c) 0

sp_inline s64 sp_take_replaced_address(sp_unused struct sp_scratch *c)
{
	return 0;
}

sp_inline s64 sp_pass_own_return(sp_unused struct sp_scratch *c)
{
	return 0;
}

#endif

SP_SUBPROGRAM(sp_take_replaced_address)
SP_SUBPROGRAM(sp_pass_own_return)

/* Only the frame of an exception holds a program counter. */
sp_inline bool sp_go_to_caller(struct sp_scratch *c)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	u64 entry = SP_CALL(sp_find_entry, walk->pc - walk->follows_call);

	if (!SP_CALL(sp_run_entry, entry))
		return false;
	walk->follows_call = !walk->registers[SP_ARM_PC];
	walk->pc = (walk->registers[SP_ARM_PC] ?: walk->registers[SP_ARM_LR]) & ~1;
	if (walk->follows_call)
		walk->registers[SP_ARM_LR] = 0;
	return true;
}

sp_inline void sp_start_after_call(struct sp_scratch *c, u64 pc, u64 stack)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);

	walk->pc = pc & ~1;
	walk->follows_call = true;
	walk->lacks_frame = false;
	walk->registers[SP_ARM_SP] = stack;
	walk->registers[SP_ARM_LR] = 0;
}

/* The trampoline makes room for all the registers, but stores no stack pointer among them. */
sp_inline void sp_start_at_return(struct sp_scratch *c, u64 context)
{
	sp_index_walk_of(c)->registers[SP_ARM_SP] = context;
	sp_pop_registers(c, (2 << SP_ARM_FP) - 1);
	sp_start_after_call(c, sp_word32(context + SP_ARM_PC * sizeof(u32)),
			    context + SP_ARM_REGISTERS * sizeof(u32));
	SP_CALL(sp_pass_own_return);
}

sp_inline void sp_start_at_kprobe(struct sp_scratch *c, u64 context)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);

	walk->registers[SP_ARM_SP] = context;
	sp_pop_registers(c, (1 << SP_ARM_REGISTERS) - 1);
	walk->pc = walk->registers[SP_ARM_PC];
	walk->follows_call = false;
}

/*
 * A tracepoint's context is in the frame of bpf_trace_run(). Below that, the interpreter has pushed
 * r4 to r11 and its return address. True if `slot` holds that address, which is so if the two frames
 * from there enclose the context. The walk is then at the caller of bpf_trace_run().
 */
sp_inline s64 sp_starts_in_interpreter(struct sp_scratch *c, u64 slot, u64 context)
{
	volatile struct sp_index_walk *walk = sp_index_walk_of(c);
	u64 pc = sp_word32(slot);

	if (pc - sp_setting(interpreter.start) >= sp_setting(interpreter.size))
		return false;
	walk->registers[SP_ARM_FP] = sp_word32(slot - sizeof(u32));
	sp_start_after_call(c, pc, slot + sizeof(u32));
	return sp_go_to_caller(c) && walk->pc - sp_setting(tracer.start) < sp_setting(tracer.size) &&
	       walk->registers[SP_ARM_SP] <= context && sp_go_to_caller(c) &&
	       walk->registers[SP_ARM_SP] > context;
}

SP_SUBPROGRAM(sp_starts_in_interpreter, a, b)

sp_inline bool sp_start_in_tracer(struct sp_scratch *c, u64 context)
{
	sp_rolled for (u64 i = 1; i <= SP_WORDS_BELOW_CONTEXT; i++)
		if (SP_CALL(sp_starts_in_interpreter, context - i * sizeof(u32), context))
			return true;
	return false;
}

#endif
