/*
 * A CPU's scratch space, and the habits that keep the verifier's work linear in a script's size.
 *
 * Variables live in the scratch area, where the verifier does not follow their values, so all paths
 * through a handler look alike to it. Things in the scratch area are known by their offsets, which
 * are masked, and never compared, to prove them in range. Anything that loops is a subprogram,
 * verified only once.
 */
#ifndef SP_BPF_SCRATCH_H
#define SP_BPF_SCRATCH_H

#include "bpf/kernel.h"
#include "bpf/protocol.h"

enum sp_failure { SP_OK, SP_CATCHABLE, SP_FATAL, SP_SKIPPED, SP_ABORTED, SP_RESTARTING };

/* The start of a scratch area. The translator lays out the rest, from SP_FRAME_AT on. */
struct sp_scratch {
	struct sp_bpf_scratch counts;
	u64 cpu;
	u64 views;
	u64 half;
	u64 failure;
	s64 actions_left;
	u64 resume;		/* the loop whose next iteration is due */
	u64 is_locked;
	u64 may_restart;	/* these two are for page_faults.h */
	u64 absent_address;
	u64 wants_wakeup;
	u64 staged;		/* bytes of records */
	u64 staged_records;
	u64 last_born_ns;
	u64 started_ns;
	u64 period_start_ns;
	u64 period_busy_ns;

	u64 site;
	u64 probe;		/* for struct sp_origin */
	u64 context;		/* the address of the program's argument */
	u64 load_bias;

	u64 word;		/* where a number is read to */
	u64 visited;		/* elements, in a walk */
	s64 cursor;		/* these two are for maps/key_index.h */
	s64 listings_kept;
	u64 has_added;		/* an element, since this was cleared */
	u64 knows_task_name;
	u64 task_name[3];	/* a struct sp_bpf_text */
	u64 work[16];		/* the state of the subprogram that is running */
};

_Static_assert(sizeof(struct sp_scratch) <= SP_FRAME_AT, "frames would overlap the scratch's start");

SP_MAP(sp_scratch_map, SP_ARRAY, 4, SP_SCRATCH_SIZE, 1);

sp_inline void *sp_entry_of(void *array, u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

sp_inline void *sp_at(struct sp_scratch *c, u64 offset)
{
	/* Or the compiler would keep every address that it has worked out on the small stack. */
	__asm__ __volatile__("" : "+r"(c));
	return (char *)c + sp_masked(offset, SP_OFFSET_MASK);
}

/* Has a value worked out here. The compiler might put that off, and keep all its parts instead. */
#define SP_PIN(variable) __asm__ __volatile__("" : "+r"(variable))

#define SP_NEAR_LONG(offset) (*(volatile s64 *)((char *)c + (offset)))
#define SP_LONG(offset) (*(volatile s64 *)sp_at(c, offset))
#define SP_WORK_AT __builtin_offsetof(struct sp_scratch, work)
#define SP_WORK(type) ({								\
	_Static_assert(sizeof(type) <= sizeof(c->work), "no room for " #type);		\
	(volatile type *)c->work;							\
})

#if SP_HAS_GLOBAL_DATA
volatile s64 sp_words[SP_WORD_COUNT];

sp_inline volatile s64 *sp_word(sp_unused struct sp_scratch *c, u32 number)
{
	return &sp_words[number];
}
#else
SP_MAP(sp_words, SP_ARRAY, 4, 8, SP_WORD_COUNT);

sp_inline volatile s64 *sp_word(struct sp_scratch *c, u32 number)
{
	return sp_entry_of(&sp_words, number) ?: (void *)&c->word;
}
#endif

/* Copies `size` bytes, of which the verifier must know a bound. */
sp_inline void sp_copy(void *to, const void *from, u64 size)
{
	bpf_probe_read_kernel(to, size, (u64)from);
}

#define SP_MOST_UNROLLED_BYTES 64

/* The size is a constant, and a multiple of 8. */
sp_inline void sp_copy_words(void *to, const void *from, u64 size)
{
	if (size > SP_MOST_UNROLLED_BYTES)
		return sp_copy(to, from, size);
	sp_unrolled for (u64 i = 0; i < size / 8; i++)
		((volatile u64 *)to)[i] = ((const u64 *)from)[i];
}

/* ARMv7 takes unaligned words only 4 bytes at a time. */
sp_inline void sp_put_unaligned(void *to, u64 value)
{
	if (SP_WORD_SIZE == 8) {
		*(u64 *)to = value;
	} else {
		((volatile u32 *)to)[0] = value;
		((volatile u32 *)to)[1] = value >> 32;
	}
}

#if SP_HAS_CALLS
/*
 * Makes `function` available to SP_CALL(). Its arguments after the scratch area are numbers, taken
 * from a, b, d and e: before Linux 5.12, a function that is verified alone takes no pointer.
 */
#define SP_SUBPROGRAM(function, ...)							\
	sp_noinline s64 function##_alone(u64 cpu, u64 a, u64 b, u64 d, u64 e)		\
	{										\
		struct sp_scratch *c;							\
											\
		/* The verifier wants even the unused ones set. */			\
		__asm__ __volatile__("" :: "r"(a), "r"(b), "r"(d), "r"(e));		\
		c = sp_entry_of(&sp_scratch_map, cpu);					\
		return c ? function(c, ##__VA_ARGS__) : 0;				\
	}
#define SP_CALL(function, ...) SP_CALL_PADDED(function##_alone, c->cpu, ##__VA_ARGS__, 0, 0, 0, 0)
#define SP_CALL_PADDED(function, cpu, a, b, d, e, ...) function(cpu, a, b, d, e)

#define SP_REPEAT(function, iterations)							\
	sp_rolled for (u64 iteration = 0; iteration < (iterations); iteration++)	\
		if (SP_CALL(function))							\
			return true;							\
	return false

/*
 * Defines step##_repeatedly(), which runs `step` until it returns true, or returns false after
 * `iterations` squared steps. The verifier follows only twice `iterations` calls.
 */
#define SP_STEPS(step, iterations)							\
	SP_SUBPROGRAM(step)								\
	sp_inline bool step##_for_a_while(struct sp_scratch *c)				\
	{										\
		SP_REPEAT(step, iterations);						\
	}										\
	SP_SUBPROGRAM(step##_for_a_while)						\
	sp_inline bool step##_repeatedly(struct sp_scratch *c)				\
	{										\
		SP_REPEAT(step##_for_a_while, iterations);				\
	}
#else
#define SP_SUBPROGRAM(function, ...)
#define SP_CALL(function, ...) function(c, ##__VA_ARGS__)
#endif

sp_inline struct sp_bpf_fault *sp_fault(struct sp_scratch *c)
{
	return (void *)c + SP_FAULT_AT;
}

/* Raises a script error. The caller returns any value, and the generated code notices. */
sp_inline void sp_fail(struct sp_scratch *c, enum sp_reason reason, s64 number)
{
	sp_fault(c)->reason = reason;
	sp_fault(c)->number = number;
	c->failure = SP_CATCHABLE;
}

#endif
