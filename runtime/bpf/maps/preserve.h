/*
 * While the runner copies a global, a handler first saves in the idle half what it is about to
 * change. The runner then has the global as of one moment, and no handler waits for it.
 * All of this runs under the lock.
 */
#ifndef SP_BPF_PRESERVE_H
#define SP_BPF_PRESERVE_H

#include "bpf/maps/elements.h"

#define sp_is_being_copied(c, view_bit) sp_unlikely((c)->views & SP_VIEW_COPYING(view_bit))

/* Whether it was there when the copy began. This must come before every insertion too. */
sp_inline bool sp_predates_copy(struct sp_scratch *c, const struct sp_bpf_element *element)
{
	volatile s64 *began = sp_word(c, SP_WORD_COPY_BEGAN);

	if (!*began)
		*began = sp_next_birth(sp_word(c, SP_WORD_LAST_BORN));
	return element && element->born_ns < (u64)*began;
}

/* Only the first version is kept. Returns false if that map has no room for it. */
sp_inline bool sp_preserve(struct sp_scratch *c, void *idle, const void *key,
			   const struct sp_bpf_element *element)
{
	return !sp_predates_copy(c, element) || !element ||
	       bpf_map_update_elem(idle, key, element, BPF_NOEXIST) != -SP_E2BIG;
}

#ifdef SP_BPF_GROWTH_H
/* The runner has made the idle half as large as the other, and nothing is deleted from it. */
sp_inline void sp_preserve_in_extensions(struct sp_hash hash, const void *key,
					 const struct sp_bpf_element *element)
{
	void *map;

	if (!element)
		return;
	hash.half ^= 1;
	*sp_growth_word(hash, SP_GROWTH_HAS_SPILLED) = true;
	sp_for_each_extension(map, number, hash)
		if (bpf_map_update_elem(map, key, element, BPF_NOEXIST) != -SP_E2BIG)
			return;
}
#endif

sp_inline void sp_preserve_scalar(void *halves, u32 half, u64 size)
{
	struct sp_bpf_element *now = sp_entry_of(halves, half), *kept = sp_entry_of(halves, half ^ 1);

	if (!now || !kept || kept->born_ns)
		return;
	sp_copy_words(kept->value, now->value, size - sizeof(*now));
	kept->born_ns = SP_IS_SET;
}

#endif
