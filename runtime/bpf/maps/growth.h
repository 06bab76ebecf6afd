/* The elements of arrays that grow: see growth_protocol.h. */
#ifndef SP_BPF_GROWTH_H
#define SP_BPF_GROWTH_H

#include "bpf/maps/elements.h"
#include "bpf/maps/growth_protocol.h"

/* A hit waits this long for each element that it added to a map that is nearly full. */
#define SP_GROWTH_WAIT_NS 1000000
#define SP_LONGEST_GROWTH_WAIT_NS (32 * SP_GROWTH_WAIT_NS)

struct {
	int (*type)[SP_RING_BUFFER];
	int (*max_entries)[4096];
} sp_growth_requests sp_section(".maps");

/* A 32-bit kernel writes an array of maps in steps of 4 bytes, but reads it in steps of 8. */
#define SP_EXTENSIONS(name, first_map, halves)						\
	struct {									\
		int (*type)[SP_WORD_SIZE == 8 ? SP_ARRAY_OF_MAPS : SP_HASH_OF_MAPS];	\
		int (*key_size)[4];							\
		int (*max_entries)[SP_EXTENSION_ENTRY(halves, 0)];			\
		__typeof__(first_map) *values[];					\
	} name sp_section(".maps")

/* It describes the hash that this hit uses. All but `first` and `half` are constants. */
struct sp_hash {
	void *first;
	void *extensions;
	u64 half;
	u32 words;
	bool is_locked;
};

/* How long this CPU's hit must wait as it ends. It is at SP_GROWTH_AT. */
struct sp_growth_wait {
	u64 length_ns;
	u64 deadline_ns;
};

#define sp_growth_wait(c) ((volatile struct sp_growth_wait *)sp_at(c, SP_GROWTH_AT))

sp_inline volatile s64 *sp_growth_word(struct sp_hash hash, u64 which)
{
	return &sp_words[hash.words + sp_masked(hash.half, 1) * SP_GROWTH_WORDS + which];
}

/* NULL if there are not so many. */
sp_inline void *sp_extension(struct sp_hash hash, u64 number)
{
	return sp_entry_of(hash.extensions, SP_EXTENSION_ENTRY(hash.half, number));
}

#define sp_for_each_extension(map, number, hash) \
	sp_rolled for (u64 number = 1; number < SP_MOST_MAPS && (map = sp_extension(hash, number)); number++)

/* The number of the extension that has the key, or 0. */
sp_inline s64 sp_search_extensions(struct sp_scratch *c, struct sp_hash hash, u64 key_at)
{
	void *map;

	sp_for_each_extension(map, number, hash)
		if (bpf_map_lookup_elem(map, sp_at(c, key_at)))
			return number;
	return 0;
}

/* Stores that race with a deletion can leave one key in two maps. */
sp_inline s64 sp_delete_from_extensions(struct sp_scratch *c, struct sp_hash hash)
{
	void *map;

	sp_for_each_extension(map, number, hash)
		bpf_map_delete_elem(map, sp_at(c, SP_KEY_AT));
	return 0;
}

/* After an insertion into the last extension. */
sp_inline void sp_count_down(struct sp_scratch *c, struct sp_hash hash, u64 number)
{
	u64 parity = sp_masked(number, 1);
	volatile s64 *countdown = sp_growth_word(hash, SP_OF_EXTENSION(SP_GROWTH_COUNTDOWN, parity));

	if (SP_HAS_FULL_JIT)
		__sync_fetch_and_add(countdown, -1);
	else
		--*countdown;
	if (*countdown > 0)
		return;
	bpf_ringbuf_output(&sp_growth_requests, &c->cpu, sizeof(c->cpu), 0);
	if (*countdown < *sp_growth_word(hash, SP_OF_EXTENSION(SP_GROWTH_WAIT_BELOW, parity)) &&
	    (*sp_growth_word(hash, SP_GROWTH_WAITS_LEFT))-- > 0)
		sp_growth_wait(c)->length_ns += SP_GROWTH_WAIT_NS;
}

/* The key at SP_KEY_AT is not in the first map. Returns the number of the one that has it now, or -1. */
sp_inline s64 sp_place(struct sp_scratch *c, struct sp_hash hash)
{
	volatile s64 *has_spilled = sp_growth_word(hash, SP_GROWTH_HAS_SPILLED);
	s64 found = *has_spilled ? sp_search_extensions(c, hash, SP_KEY_AT) : 0;
	void *map;

	if (found || sp_add_element(c, hash.first, hash.is_locked) != -SP_E2BIG)
		return found;
	*has_spilled = true;
	sp_for_each_extension(map, number, hash) {
		if (bpf_map_update_elem(map, sp_at(c, SP_KEY_AT), sp_at(c, SP_FRESH_AT),
					BPF_NOEXIST) == -SP_E2BIG)
			continue;
		c->word = number;
		goto placed;
	}
	return -1;
placed:
	sp_barrier();
	if (!sp_extension(hash, c->word + 1))
		sp_count_down(c, hash, c->word);
	return c->word;
}

/* Takes what sp_place() or sp_search_extensions() gave. */
sp_inline struct sp_bpf_element *sp_find_in_extension(struct sp_scratch *c, struct sp_hash hash,
						      u64 number, u64 key_at)
{
	void *map = sp_extension(hash, number);

	return map ? bpf_map_lookup_elem(map, sp_at(c, key_at)) : NULL;
}

/* A call would send the whole of an ARMv7 handler to the interpreter. */
#if SP_HAS_FULL_JIT
#define SP_SLOW_PATH SP_SUBPROGRAM
#define SP_TAKE_SLOW_PATH SP_CALL
#else
#define SP_SLOW_PATH(function, ...)
#define SP_TAKE_SLOW_PATH(function, ...) ({		\
	c->word = function(c, ##__VA_ARGS__);		\
	sp_barrier();					\
	(s64)c->word;					\
})
#endif

/* Defines name##_find(), name##_insert() and name##_delete(), for the struct sp_hash name##_hash. */
#define SP_GROWING(name)										\
	sp_inline s64 name##_search(struct sp_scratch *c, u64 key_at)					\
	{												\
		return sp_search_extensions(c, name##_hash, key_at);					\
	}												\
	sp_inline s64 name##_place(struct sp_scratch *c)						\
	{												\
		return sp_place(c, name##_hash);							\
	}												\
	sp_inline s64 name##_remove(struct sp_scratch *c)						\
	{												\
		return sp_delete_from_extensions(c, name##_hash);					\
	}												\
	SP_SLOW_PATH(name##_search, a)									\
	SP_SLOW_PATH(name##_place)									\
	SP_SLOW_PATH(name##_remove)									\
													\
	sp_inline struct sp_bpf_element *name##_find(struct sp_scratch *c, u64 key_at)			\
	{												\
		void *element = bpf_map_lookup_elem(name##_hash.first, sp_at(c, key_at));		\
													\
		if (element || !sp_unlikely(*sp_growth_word(name##_hash, SP_GROWTH_HAS_SPILLED)))	\
			return element;									\
		return sp_find_in_extension(c, name##_hash,						\
					    SP_TAKE_SLOW_PATH(name##_search, key_at), key_at);		\
	}												\
													\
	sp_inline struct sp_bpf_element *name##_insert(struct sp_scratch *c, enum sp_reason overflow,	\
						       u32 capacity_word)				\
	{												\
		struct sp_bpf_element *element = sp_find_element(c, name##_hash.first);			\
		s64 number;										\
													\
		if (!sp_unlikely(!element))								\
			return element;									\
		number = SP_TAKE_SLOW_PATH(name##_place);						\
		if (number < 0)										\
			return sp_fail_as_full(c, overflow, capacity_word);				\
		return sp_unless_gone(c, number ?							\
				      sp_find_in_extension(c, name##_hash, number, SP_KEY_AT) :		\
				      sp_find_element(c, name##_hash.first));				\
	}												\
													\
	sp_inline void name##_delete(struct sp_scratch *c)						\
	{												\
		bpf_map_delete_elem(name##_hash.first, sp_at(c, SP_KEY_AT));				\
		if (sp_unlikely(*sp_growth_word(name##_hash, SP_GROWTH_HAS_SPILLED)))			\
			SP_TAKE_SLOW_PATH(name##_remove);						\
	}

/*
 * The verifier allows few iterations, so each passes some time by reading the clock again and
 * again.
 */
sp_inline bool sp_is_past_deadline(struct sp_scratch *c)
{
	sp_unrolled for (int i = 0; i < 16; i++)
		bpf_ktime_get_ns();
	return bpf_ktime_get_ns() > sp_growth_wait(c)->deadline_ns;
}

#if SP_HAS_FULL_JIT
SP_STEPS(sp_is_past_deadline, 128)
#else
sp_inline void sp_is_past_deadline_repeatedly(struct sp_scratch *c)
{
	sp_rolled for (u64 iteration = 0; iteration < 128; iteration++)
		if (sp_is_past_deadline(c))
			break;
}
#endif

sp_inline s64 sp_wait_for_growth(struct sp_scratch *c)
{
	u64 length = sp_growth_wait(c)->length_ns;

	length = length < SP_LONGEST_GROWTH_WAIT_NS ? length : SP_LONGEST_GROWTH_WAIT_NS;
	sp_growth_wait(c)->deadline_ns = bpf_ktime_get_ns() + length;
	sp_growth_wait(c)->length_ns = 0;
	sp_is_past_deadline_repeatedly(c);
	return 0;
}
SP_SLOW_PATH(sp_wait_for_growth)

/*
 * Slows a burst of new keys to the runner's pace, so that it cannot fill the last map. The handler
 * has left its scratch area and the lock by now, so no other hit is skipped meanwhile.
 */
sp_inline void sp_await_growth(struct sp_scratch *c)
{
	if (sp_unlikely(sp_growth_wait(c)->length_ns))
		SP_TAKE_SLOW_PATH(sp_wait_for_growth);
}

#endif
