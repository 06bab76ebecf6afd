/*
 * The elements of arrays. A key is built in the scratch area, at SP_KEY_AT unless it is that of a
 * slice.
 */
#ifndef SP_BPF_ELEMENTS_H
#define SP_BPF_ELEMENTS_H

#include "bpf/handler.h"

/* Nothing writes to what follows a fresh element's birth time. */
#define SP_ZEROS_AT (SP_FRESH_AT + sizeof(struct sp_bpf_element))

sp_inline void sp_clear(struct sp_scratch *c, void *memory, u64 size)
{
	if (size > SP_MOST_UNROLLED_BYTES)
		return sp_copy(memory, sp_at(c, SP_ZEROS_AT), size);
	sp_unrolled for (u64 i = 0; i < size / 8; i++)
		((volatile u64 *)memory)[i] = 0;
}

/* The string must fit in the column. */
sp_inline void sp_set_key(struct sp_scratch *c, u64 at, u64 width, struct sp_string string)
{
	const u64 *words = sp_at(c, string.at + sizeof(struct sp_bpf_text));
	u64 length = sp_length(c, string);
	volatile u64 *column = sp_at(c, at);

	if (width > SP_MOST_UNROLLED_BYTES) {
		sp_clear(c, (void *)column, width);
		return sp_copy((void *)column, words, sp_length_in_range(length));
	}
	sp_unrolled for (u64 i = 0; i < width / 8; i++)
		column[i] = 8 * i >= string.most ? 0 :
			    i ? words[i] & sp_sign_mask(8 * i - length) : words[i];
}

sp_inline struct sp_bpf_element *sp_find_element(struct sp_scratch *c, void *map)
{
	return bpf_map_lookup_elem(map, sp_at(c, SP_KEY_AT));
}

sp_inline s64 sp_next_birth(volatile s64 *last)
{
	s64 now = bpf_ktime_get_ns();

	return *last = now + sp_not_negative(*last + 1 - now);
}

/* Under the lock, the times of all CPUs differ, as a walk needs them to. */
sp_inline int sp_add_element(struct sp_scratch *c, void *map, bool is_locked)
{
	volatile s64 *last = is_locked ? sp_word(c, SP_WORD_LAST_BORN) : (s64 *)&c->last_born_ns;
	s64 born_ns = sp_next_birth(last);
	struct sp_bpf_element *fresh = sp_at(c, SP_FRESH_AT);
	int error;

	fresh->born_ns = born_ns;
	error = bpf_map_update_elem(map, sp_at(c, SP_KEY_AT), fresh, BPF_NOEXIST);
	c->has_added = !error;
	return error;
}

sp_inline void *sp_fail_as_full(struct sp_scratch *c, enum sp_reason overflow, u32 capacity_word)
{
	sp_fail(c, overflow, *sp_word(c, capacity_word));
	return NULL;
}

/* Another CPU may have deleted a new element already, or this one was interrupted inside its map. */
sp_inline struct sp_bpf_element *sp_unless_gone(struct sp_scratch *c, struct sp_bpf_element *element)
{
	if (!element)
		c->failure = SP_SKIPPED;
	return element;
}

/* Finds the element, or adds it with a zero value. Returns NULL if it fails. */
sp_inline struct sp_bpf_element *sp_insert(struct sp_scratch *c, void *map, bool is_locked,
					   enum sp_reason overflow, u32 capacity_word)
{
	struct sp_bpf_element *element = sp_find_element(c, map);

	if (!sp_unlikely(!element))
		return element;
	if (sp_add_element(c, map, is_locked) == -SP_E2BIG)
		return sp_fail_as_full(c, overflow, capacity_word);
	return sp_unless_gone(c, sp_find_element(c, map));
}

#define SP_NEED(element, where, label) do {		\
	if (sp_unlikely(!(element))) {			\
		sp_locate(c, where);			\
		goto label;				\
	}						\
} while (0)

#endif
