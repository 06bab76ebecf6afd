/* The current task's user stack, unwound where it lies. core/unwind.c is the model. */
#ifndef SP_BPF_USER_STACK_H
#define SP_BPF_USER_STACK_H

#include "bpf/idle_pages.h"
#include "bpf/mappings.h"

#define SP_CONVENTION sp_conventions[SP_USER_MACHINE]
#define SP_MOST_REPLACED_RETURNS 64
#define sp_unwinder_of(c) (&sp_trace_of(c)->unwinder)
#define sp_register_number(number) sp_masked(number, SP_MOST_REGISTERS - 1)

SP_MAP(sp_seen_code, SP_HASH, sizeof(struct sp_bpf_code), sizeof(u32), SP_MOST_SEEN_CODE);

/* Where the registers leave off. After a return, c->context leads to them. */
enum sp_stop { SP_STOPPED, SP_RETURNED };

/* Replaces the unwinder's `value` with what it points to. */
sp_inline bool sp_load_value(struct sp_lane *c, volatile struct sp_bpf_unwinder *frame)
{
	u64 address = frame->value;

	frame->value = 0;
	if (sp_has_copied(c, bpf_probe_read_user((void *)&frame->value, SP_CONVENTION.word_size, address)))
		return true;
	if (!sp_read_idle_number(c, SP_CONVENTION.word_size, address))
		return false;
	frame->value = c->word;
	return true;
}

/* Leaves it in the unwinder's `value`. */
sp_inline s64 sp_value_of(struct sp_lane *c, u64 place)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
	u64 base = place & SP_BASE_MASK;

	frame->value = frame->cfa;
	if (base != SP_CFA) {
		if (!(frame->known >> base & 1))
			return false;
		frame->value = frame->registers[sp_register_number(base)];
		if (frame->stored >> base & 1 && !sp_load_value(c, frame))
			return false;
	}
	frame->value += (s32)place >> SP_OFFSET_SHIFT;
	return !(place & SP_IS_STORED) || sp_load_value(c, frame);
}

SP_SUBPROGRAM(sp_value_of, a)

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

sp_inline s64 sp_enter_code(struct sp_lane *c, u64 address)
{
	volatile struct sp_bpf_mapping *around = &sp_unwinder_of(c)->around;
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

sp_inline s64 sp_replaced_return(sp_unused struct sp_lane *c, sp_unused u64 stack_pointer)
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

sp_inline bool sp_leave_signal_frame(struct sp_lane *c, volatile struct sp_bpf_unwinder *frame)
{
	const u64 count = SP_CONVENTION.register_count, size = SP_CONVENTION.word_size;

	sp_unrolled for (u32 i = 0; i < count; i++)
		frame->registers[i] = frame->cfa + sp_signal_slot(SP_USER_MACHINE, i) * size;
	frame->known = frame->stored = (1ULL << count) - 1;
	frame->follows_call = false;
	frame->value = frame->cfa + count * size;
	if (!sp_load_value(c, frame))
		return false;
	frame->pc = frame->value;
	return true;
}

sp_inline void sp_restore_registers(struct sp_lane *c, u64 rule)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
	volatile struct kept { u64 values[2], known, stored, place; } *kept = SP_WORK(struct kept);

	kept->known = 1ULL << SP_CONVENTION.stack_pointer;
	kept->stored = 0;
	sp_unrolled for (u32 i = 0; i < 2; i++) {
		const u64 number = SP_CONVENTION.kept[i], bit = 1ULL << number;

		kept->place = sp_table_member(struct sp_unwind_rule, rule + i * sizeof(s32), kept[0]);
		kept->values[i] = frame->registers[number];
		if (kept->place == number) {
			kept->known |= frame->known & bit;
			kept->stored |= frame->stored & bit;
		} else if (SP_CALL(sp_value_of, kept->place & ~SP_IS_STORED)) {
			kept->values[i] = frame->value;
			kept->known |= bit;
			kept->stored |= kept->place & SP_IS_STORED ? bit : 0;
		}
	}
	sp_unrolled for (u32 i = 0; i < 2; i++)
		frame->registers[SP_CONVENTION.kept[i]] = kept->values[i];
	frame->registers[SP_CONVENTION.stack_pointer] = frame->cfa;
	frame->known = kept->known;
	frame->stored = kept->stored;
}

/* The offset of the rule for the frame, or 0. */
sp_inline u64 sp_rule_of(struct sp_lane *c)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
	u64 image = frame->around.code.image, at;

	frame->value = frame->pc - frame->follows_call - frame->around.code.bias - sp_of_image(image, base);
	at = image ? sp_count_starts(image, row, frame->value) : 0;
	if (!at--)
		return 0;
	at = sp_of_image(image, row_rules) + at * sizeof(u16);
	return sp_of_image(image, rules) +
	       (u16)(sp_table_word(at) >> 8 * (at & 2)) * sizeof(struct sp_unwind_rule);
}

/* Turns the frame into its caller's, but for the code that it is in. */
sp_inline s64 sp_apply_rule(struct sp_lane *c)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
	u64 rule = sp_rule_of(c), place = sp_table_member(struct sp_unwind_rule, rule, cfa);

	if (!rule || (place & SP_ONLY_AT_CALLS && !frame->follows_call) || !SP_CALL(sp_value_of, place))
		return false;
	frame->cfa = frame->value;
	place = sp_table_member(struct sp_unwind_rule, rule, return_address);
	if (place == SP_SIGNAL_FRAME)
		return sp_leave_signal_frame(c, frame);

	if (SP_CALL(sp_value_of, SP_CONVENTION.stack_pointer) && frame->cfa < frame->value)
		return false;
	if (!SP_CALL(sp_value_of, place))
		return false;
	frame->pc = frame->value & sp_setting(address_mask) & ~(u64)SP_CONVENTION.mode_bit;
	frame->follows_call = true;
	sp_restore_registers(c, rule);
	return true;
}

SP_SUBPROGRAM(sp_apply_rule)

sp_inline bool sp_unwind(struct sp_lane *c)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);

	if (!SP_CALL(sp_apply_rule))
		return false;
	/* The trampoline of return probes starts a page of its own. */
	if (frame->follows_call && !(frame->pc & (SP_SMALLEST_PAGE - 1)) &&
	    !(SP_CALL(sp_enter_code, frame->pc) && frame->around.file))
		frame->pc = SP_CALL(sp_replaced_return, frame->cfa - SP_CONVENTION.pushed) &
			    ~(u64)SP_CONVENTION.mode_bit;
	return frame->pc && SP_CALL(sp_enter_code, frame->pc - frame->follows_call);
}

SP_HELPER(175, u64, task_pt_regs, void *task);

/* Where the kernel has saved them. Its own answer, from Linux 5.15, holds whatever its options. */
sp_inline u64 sp_saved_user_registers(struct sp_lane *c)
{
	if (SP_HAS_TASK_PT_REGS)
		return bpf_task_pt_regs(bpf_get_current_task_btf());
	return sp_member_word(c, bpf_get_current_task() + SP_TASK_STRUCT_STACK) + SP_USER_REGISTERS_AT;
}

/* False if the task has no user stack. Until exec has loaded the new program, it has none. */
sp_inline s64 sp_take_user_registers(struct sp_lane *c, u64 follows_call)
{
	static const u16 offsets[] = { SP_USER_REGISTERS };
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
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

sp_inline s64 sp_warn_of_missing_image(struct sp_lane *c)
{
	volatile struct sp_bpf_mapping *around = &sp_unwinder_of(c)->around;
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

/* From the unwinder's registers. */
sp_inline s64 sp_walk_frames(struct sp_lane *c)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);

	frame->around.code.end = frame->around.code.image = frame->around.file = 0;
	SP_CALL(sp_enter_code, frame->pc - frame->follows_call);
	sp_rolled for (int i = 0; i < SP_MOST_FRAMES; i++) {
		if (!sp_add_frame(c, frame->pc, frame->follows_call))
			break;
		if (!frame->around.code.image)
			return SP_CALL(sp_warn_of_missing_image);
		if (!sp_unwind(c))
			break;
	}
	return 0;
}

SP_SUBPROGRAM(sp_walk_frames)

sp_inline void sp_walk_user_stack(struct sp_lane *c, u64 most, enum sp_stop stop)
{
	sp_begin_trace(c, most);
	if (SP_CALL(sp_take_user_registers, stop == SP_RETURNED))
		SP_CALL(sp_walk_frames);
}

sp_inline void sp_walk_user_stack_from(struct sp_lane *c, u64 pc, u64 sp, u64 fp)
{
	volatile struct sp_bpf_unwinder *frame = sp_unwinder_of(c);
	u64 frame_pointer = SP_CONVENTION.kept[pc & SP_CONVENTION.mode_bit ? 1 : 0];

	sp_begin_trace(c, SP_ALL_FRAMES);
	frame->pc = sp_kernel_word(pc) & ~(u64)SP_CONVENTION.mode_bit;
	frame->registers[SP_CONVENTION.stack_pointer] = sp;
	frame->registers[sp_register_number(frame_pointer)] = fp;
	frame->known = 1ULL << SP_CONVENTION.stack_pointer | 1ULL << frame_pointer;
	frame->stored = frame->follows_call = 0;
	SP_CALL(sp_walk_frames);
}

#endif
