/* The current task's user stack, unwound where it lies. */
#ifndef SP_BPF_USER_STACK_H
#define SP_BPF_USER_STACK_H

#include "bpf/values/idle_pages.h"
#include "bpf/stacks/mappings.h"

#define SP_CONVENTION sp_conventions[SP_USER_MACHINE]
#define SP_MOST_REPLACED_RETURNS 64
#define sp_mapping_of_frame(c) (&sp_trace_of(c)->unwinder.around)

/* These and the next few functions are what core/stacks/unwind_step.h asks for. */
#define sp_unwind_context struct sp_scratch
#define sp_unwinder_of(c) (&sp_trace_of(c)->unwinder.frame)
#define sp_frame_machine(c) SP_USER_MACHINE
#define sp_rule_place(rule, member) sp_table_member(struct sp_unwind_rule, rule, member)
#define sp_is_in_file(c) (sp_mapping_of_frame(c)->file)

SP_MAP(sp_seen_code, SP_HASH, sizeof(struct sp_bpf_code), sizeof(u32), SP_MOST_SEEN_CODE);

/* Where the registers leave off. After a return, c->context leads to them. */
enum sp_stop { SP_STOPPED, SP_RETURNED };

sp_inline bool sp_load_value(struct sp_scratch *c)
{
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);
	u64 address = frame->value;

	frame->value = 0;
	if (sp_has_copied(c, bpf_probe_read_user((void *)&frame->value, SP_CONVENTION.word_size, address)))
		return true;
	if (!sp_read_idle_number(c, SP_CONVENTION.word_size, address))
		return false;
	frame->value = c->word;
	return true;
}

sp_inline void sp_remember_code(volatile struct sp_bpf_code *code)
{
	struct sp_bpf_tables *tables;
	u32 nothing = 0;

	if (bpf_map_lookup_elem(&sp_seen_code, (void *)code) || !(tables = sp_entry_of(&sp_tables, 0)))
		return;
	if (bpf_map_update_elem(&sp_seen_code, (void *)code, &nothing, BPF_ANY))
		tables->seen_code_is_full = true;
	__sync_fetch_and_add(&tables->seen_code_changes, 1);
}

sp_inline s64 sp_enter_code(struct sp_scratch *c, u64 address)
{
	volatile struct sp_bpf_mapping *around = sp_mapping_of_frame(c);
	volatile struct sp_bpf_mapping *found = &sp_trace_of(c)->mapping;

	if (address >= around->code.start && address < around->code.end)
		return true;
	if (!sp_find_mapping(c, address) || !(found->flags & SP_VM_EXEC))
		return false;
	sp_copy_words((void *)around, (void *)found, sizeof(*found));
	sp_remember_code(&around->code);
	return true;
}

SP_SUBPROGRAM(sp_enter_code, a)

sp_inline s64 sp_replaced_return(sp_unused struct sp_scratch *c, sp_unused u64 stack_pointer)
{
#ifdef SP_TASK_STRUCT_UTASK
	volatile u64 *call = SP_WORK(u64);

	*call = sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_UTASK);
	*call = *call ? sp_member_word(c, *call + SP_UPROBE_TASK_RETURN_INSTANCES) : 0;
	sp_rolled for (int i = 0; i < SP_MOST_REPLACED_RETURNS && *call; i++) {
		if (sp_member_word(c, *call + SP_RETURN_INSTANCE_STACK) == stack_pointer)
			return sp_member_word(c, *call + SP_RETURN_INSTANCE_ORIG_RET_VADDR);
		*call = sp_member_word(c, *call + SP_RETURN_INSTANCE_NEXT);
	}
#endif
	return 0;
}

SP_SUBPROGRAM(sp_replaced_return, a)

/* The offset of the rule for the frame, or 0. */
sp_inline u64 sp_find_rule(struct sp_scratch *c)
{
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);
	volatile struct sp_bpf_code *code = &sp_mapping_of_frame(c)->code;
	u64 image = code->image, at;

	frame->value = frame->pc - frame->follows_call - code->bias - sp_of_image(image, base);
	at = image ? sp_count_starts(image, row, frame->value) : 0;
	if (!at--)
		return 0;
	at = sp_of_image(image, row_rules) + at * sizeof(u16);
	return sp_of_image(image, rules) +
	       (u16)(sp_table_word(at) >> 8 * (at & 2)) * sizeof(struct sp_unwind_rule);
}

#include "core/stacks/unwind_step.h"

/* Where the kernel has saved them. Its own answer, from Linux 5.15, holds whatever its options. */
sp_inline u64 sp_saved_user_registers(struct sp_scratch *c)
{
	if (SP_HAS_TASK_PT_REGS)
		return bpf_task_pt_regs(bpf_get_current_task_btf());
	return sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_STACK) + SP_USER_REGISTERS_AT;
}

/* False if the task has no user stack. Until exec has loaded the new program, it has none. */
sp_inline s64 sp_take_user_registers(struct sp_scratch *c, u64 follows_call)
{
	static const u16 offsets[] = { SP_USER_REGISTERS };
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);
	u64 mm = sp_current_mm(c);

	if (!mm || !sp_member_word(c, mm + SP_MM_STRUCT_START_CODE))
		return false;
	bpf_probe_read_kernel((void *)sp_trace_of(c)->copied, SP_USER_REGISTERS_SIZE,
			      follows_call ? *(volatile u64 *)&c->context : sp_saved_user_registers(c));
	if ((sp_copied_word(c, SP_USER_MODE_AT / SP_WORD_SIZE) & 0xf) != SP_USER_MODE)
		return false;
	sp_unrolled for (u32 i = 0; i < SP_CONVENTION.register_count; i++) {
		u64 value = sp_copied_word(c, offsets[i] / SP_WORD_SIZE);

		frame->registers[i] = SP_CONVENTION.word_size == 4 ? (u32)value : value;
	}
	frame->pc = sp_copied_word(c, SP_USER_PC_AT / SP_WORD_SIZE) & ~(u64)SP_CONVENTION.mode_bit;
	frame->follows_call = follows_call;
	frame->known = (1ULL << SP_CONVENTION.register_count) - 1;
	frame->stored = 0;
	return !!frame->pc;
}

SP_SUBPROGRAM(sp_take_user_registers, a)

sp_inline s64 sp_warn_of_missing_image(struct sp_scratch *c)
{
	volatile struct sp_bpf_mapping *around = sp_mapping_of_frame(c);
	const u64 to = SP_LINE_AT;
	u32 warned = SP_WARNED_OF;

	if (around->code.image || !around->file ||
	    bpf_map_lookup_elem(&sp_identities, (void *)&around->identity) ||
	    bpf_map_update_elem(&sp_identities, (void *)&around->identity, &warned, BPF_NOEXIST))
		return 0;
	sp_truncate(c, to, 0);
	sp_spell("", sp_file_name(c, around->file));
	SP_CALL(sp_add_bytes, to, SP_NO_TABLES_AT, SP_NO_TABLES_LENGTH);
	return SP_CALL(sp_stage_line, SP_RECORD_WARNING);
}

SP_SUBPROGRAM(sp_warn_of_missing_image)

/* Adds the unwinder's frame to the trace, and goes on to its caller's. */
sp_inline s64 sp_take_frame(struct sp_scratch *c, u64 by_tables_alone)
{
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);

	frame->end = SP_TOO_DEEP;
	if (!sp_add_frame(c, frame->pc, frame->follows_call))
		return false;
	if (by_tables_alone)
		return sp_unwind(c);
	if (!sp_mapping_of_frame(c)->code.image)
		SP_CALL(sp_warn_of_missing_image);
	return sp_unwind(c) || sp_follow_frame_pointer(c);
}

/* In line, it makes a loop that is entered in its middle, which the verifier of Linux 6.1 refuses. */
SP_SUBPROGRAM(sp_take_frame, a)

/* From the unwinder's registers. As a subprogram it would make the calls nest too deeply. */
sp_inline void sp_walk_frames(struct sp_scratch *c, u64 by_tables_alone)
{
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);
	volatile struct sp_bpf_mapping *around = sp_mapping_of_frame(c);

	frame->address_mask = sp_setting(address_mask);
	around->code.end = around->code.image = around->file = frame->floor = 0;
	SP_CALL(sp_enter_code, frame->pc - frame->follows_call);
	sp_rolled for (int i = 0; i < SP_MOST_FRAMES; i++)
		if (!SP_CALL(sp_take_frame, by_tables_alone))
			return;
}

sp_inline void sp_walk_user_stack(struct sp_scratch *c, u64 most, enum sp_stop stop)
{
	sp_begin_trace(c, most);
	if (SP_CALL(sp_take_user_registers, stop == SP_RETURNED))
		sp_walk_frames(c, false);
}

sp_inline u64 sp_user_register(struct sp_scratch *c, s64 number)
{
	if (!SP_CALL(sp_take_user_registers, false))
		return 0;
	if (number < 0)
		return sp_unwinder_of(c)->pc;
	return sp_register_value(c, number < SP_MOST_REGISTERS ? number : SP_NOWHERE);
}

sp_inline void sp_walk_user_stack_from(struct sp_scratch *c, u64 pc, u64 sp, u64 fp)
{
	volatile struct sp_unwinder *frame = sp_unwinder_of(c);
	u64 frame_pointer = SP_CONVENTION.kept[pc & SP_CONVENTION.mode_bit ? 1 : 0];

	sp_begin_trace(c, SP_ALL_FRAMES);
	frame->pc = sp_kernel_word(pc) & ~(u64)SP_CONVENTION.mode_bit;
	frame->registers[SP_CONVENTION.stack_pointer] = sp;
	frame->registers[sp_register_number(frame_pointer)] = fp;
	frame->known = 1ULL << SP_CONVENTION.stack_pointer | 1ULL << frame_pointer;
	frame->stored = frame->follows_call = 0;
	sp_walk_frames(c, false);
}

#endif
