/*
 * The quick way to keep a call's @entry values, for saved.h. Each call has one possible slot, and
 * takes it unless another in progress has the same. Only the others go to the hash.
 */
#ifndef SP_BPF_ENTRY_SLOTS_H
#define SP_BPF_ENTRY_SLOTS_H

#define SP_CACHE_LINE 64

struct sp_entry_slot {
	struct sp_slot_header header;
	u64 values[SP_SAVED_SIZE / 8];
} __attribute__((__aligned__(SP_CACHE_LINE)));

SP_MAP(sp_entry_slots, SP_ARRAY, 4, sizeof(struct sp_entry_slot), 1 << SP_ENTRY_SLOT_BITS);

/* Returns the new count. It is a barrier too: on x86 any atomic is, elsewhere one that fetches. */
sp_inline u64 sp_count_calls(volatile struct sp_entry_slot *slot, s64 change)
{
	u64 before;

	if (!SP_HAS_FETCHING_ATOMICS) {
		__sync_fetch_and_add(&slot->header.calls, change);
		return slot->header.calls;
	}
	before = __sync_fetch_and_add(&slot->header.calls, change);
	SP_PIN(before);
	return before + change;
}

sp_inline volatile struct sp_entry_slot *sp_entry_slot_of(struct sp_call *call)
{
	return sp_entry_of(&sp_entry_slots, sp_entry_slot_number(call));
}

sp_inline bool sp_is_in_slot(volatile struct sp_entry_slot *slot, struct sp_call *call)
{
	return slot->header.call[0] == call->words[0] && slot->header.call[1] == call->words[1];
}

/* Its values, where they are kept; or NULL. */
sp_inline void *sp_find_call(struct sp_call *call)
{
	volatile struct sp_entry_slot *slot = sp_entry_slot_of(call);

	if (!slot || !slot->header.calls)
		return NULL;
	return sp_is_in_slot(slot, call) ? (void *)slot->values : bpf_map_lookup_elem(&sp_saved, call);
}

sp_inline bool sp_keep_call(struct sp_call *call, const void *values)
{
	volatile struct sp_entry_slot *slot = sp_entry_slot_of(call);

	if (!slot)
		return false;
	/* An earlier call may have left its record, in either place, by missing its return. */
	if (sp_is_in_slot(slot, call) || sp_count_calls(slot, 1) == 1) {
		slot->header.call[0] = call->words[0];
		slot->header.call[1] = call->words[1];
		sp_copy_words((void *)slot->values, values, SP_SAVED_SIZE);
		return true;
	}
	if (!bpf_map_update_elem(&sp_saved, call, values, BPF_NOEXIST))
		return true;
	sp_count_calls(slot, -1);
	return !bpf_map_update_elem(&sp_saved, call, values, BPF_EXIST);
}

sp_inline bool sp_take_call(struct sp_call *call, void *values)
{
	volatile struct sp_entry_slot *slot = sp_entry_slot_of(call);

	if (!slot)
		return false;
	if (sp_is_in_slot(slot, call)) {
		sp_copy_words(values, (void *)slot->values, SP_SAVED_SIZE);
		slot->header.call[0] = 0;
		slot->header.call[1] = 0;
	} else if (!slot->header.calls || !sp_copy_from_hash(call, values)) {
		return false;
	} else if (bpf_map_delete_elem(&sp_saved, call)) {
		return true;
	}
	sp_count_calls(slot, -1);
	return true;
}

#endif
