/*
 * What a script's BPF object shares with the runner. Both sides include this, and a 32-bit runner
 * may serve a 64-bit kernel, so nothing that crosses has a pointer or a long in it.
 *
 * The maps. One that the script has no use for is left out.
 *
 *   sp_words        s64 by enum sp_bpf_word. With global data it is instead the whole of .bss, to be
 *                   mapped; without, an array with an entry for each word
 *   sp_scratch_map  an array that the runner sizes to the possible CPUs. Each entry is a CPU's
 *                   scratch area, and starts with a struct sp_bpf_scratch
 *   sp_output       a ring buffer that the runner sizes, or a perf event array. See sp_bpf_batch
 *   sp_unsent       an array of one struct sp_bpf_fault: the last for which sp_output had no room
 *   sp_biases       an array of s64 by site. The runner sets the load bias of each site in a module
 *   sp_timings      for -t, a per-CPU array of struct sp_timing by site
 *   sp_key_caches   an array that the runner sizes to the possible CPUs. See SP_KEY_CACHE_ENTRY
 *   others          those of sp_bpf_globals, and some that only the object uses
 */
#ifndef SP_BPF_PROTOCOL_H
#define SP_BPF_PROTOCOL_H

#include "core/records.h"

enum sp_bpf_word {
	/*
	 * 0 keeps handlers from running. Otherwise it is 1 more than the bits of enum sp_bpf_view.
	 * A handler reads it inside an RCU read-side section and after it has set its scratch
	 * area's `busy`. It does so again once it has the lock, so that no older view comes after a
	 * newer one.
	 */
	SP_WORD_GATE,
	/* Set by a handler: 1 at an overload, or the time of exit() or of one error too many. */
	SP_WORD_STOPPED,	/* closes the gate too */
	SP_WORD_ERRORS_LEFT,	/* starts as MAXERRORS. Only so that handlers stop at once */
	SP_WORD_MAXACTION,
	SP_WORD_LOCK_WAIT,	/* in nanoseconds */
	SP_WORD_OVERLOAD_THRESHOLD,
	SP_WORD_OVERLOAD_INTERVAL,
	SP_WORD_TARGET,
	SP_WORD_RUNNER,
	SP_WORD_KERNEL_BIAS,	/* run-time minus link-time address in the kernel image */
	SP_WORD_KERNEL_ANCHOR,	/* the run-time address of init_task */
	SP_WORD_WALL_CLOCK,	/* CLOCK_REALTIME minus CLOCK_MONOTONIC, in nanoseconds */
	SP_WORD_SECONDS_EAST,
	SP_WORD_ZONE_NAME,	/* at most 7 bytes, padded with NULs */
	SP_WORD_WAKE_AT,	/* records wake the runner only once the ring holds this many bytes */
	SP_WORD_TELLS_ORIGINS,	/* each batch of records starts with an SP_RECORD_ORIGIN */
	SP_WORD_LINEAR_START,	/* these five are for idle_pages.h */
	SP_WORD_LINEAR_PHYSICAL,
	SP_WORD_LINEAR_SIZE,
	SP_WORD_PAGE_BITS,
	SP_WORD_ADDRESS_BITS,
	SP_WORD_RUNNER_IS_LATE,	/* so that no thread waits for it, until it answers one */
	SP_WORD_EXITS,		/* these two are for loader/user/stale_calls.c */
	SP_WORD_HAS_FORGOTTEN_CALLS,
	SP_WORD_COPY_BEGAN,	/* the runner clears it, and preserve.h sets it to a birth time */
	SP_WORD_LOCK,		/* these two are the handlers' own */
	SP_WORD_LAST_BORN,
	SP_WORD_FIRST_FREE,	/* those of sp_bpf_globals follow */
};

/* The kernel passes some programs over without counting that. Their runs are counted instead. */
enum sp_program_kind {
	SP_OTHER_PROGRAM,
	SP_KPROBE_PROGRAM,	/* see loader/attach/kprobe_misses.c */
	SP_SAVER_PROGRAM,	/* a kprobe's too, which saves @entry values */
	SP_OVERFLOW_PROGRAM,	/* see loader/perf/overflows.c */
	SP_CLOCK_PROGRAM,	/* see clocks.h */
	SP_PROGRAM_KINDS
};

/* Which half of each global the handlers use. */
enum sp_bpf_view {
	SP_VIEW_HALF = 1,	/* for all of SP_SHARED_BUFFERED */
	SP_VIEW_ODD_TICK = 2,	/* tells what is printed before a native handler from what is after it */
	/* Pairs of bits follow: a `view_bit`, and one that is set while the runner copies. */
};

#define SP_VIEW_COPYING(view_bit) ((view_bit) << 1)

/* Only handlers write this. */
struct sp_bpf_scratch {
	u64 busy;
	struct {
		u64 served;	/* of SP_OTHER_PROGRAM, only whether any was */
		u64 refused;	/* the scratch area was busy, or the gate closed */
	} runs[SP_PROGRAM_KINDS];
	u64 most_faults;	/* of reads, in programs of the kind SP_KPROBE_PROGRAM */
	u64 lost_samples;
	u64 reentries;
	u64 skipped;
	u64 missed;
	u64 dropped;		/* records */
	u64 unsent_errors;	/* with --suppress-handler-errors, all of them */
	s64 stand_ins;		/* values given in place of memory that was not resident */
	u64 overload_busy_ns;	/* these two are set only as overload.h stops the run */
	u64 overload_period_ns;
};

/* One sample of sp_output: what one handler printed, as records of core/records.h. */
struct sp_bpf_batch {
	u32 size;	/* of the records that follow; a perf buffer adds padding */
	u32 kind;
};

enum sp_bpf_batch_kind {
	SP_BATCH_RECORDS,	/* there may be none, if it only wakes the runner to see STOPPED */
	SP_BATCH_ODD_RECORDS,	/* the same, under SP_VIEW_ODD_TICK */
	SP_BATCH_FAULT,		/* it is the start of a struct sp_bpf_fault */
	SP_BATCH_RETURN_ADDRESS,	/* of a struct sp_return_batch */
};

/* An error that no `catch` took. */
struct sp_bpf_fault {
	struct sp_bpf_batch batch;
	struct sp_origin origin;
	u32 location;
	u32 reason;	/* 0: `text` is the message. Else sp_bpf_reasons[reason] formats `number` */
	s64 number;
	u64 length;
	char text[];
};

/* A string as a value. One to eight NULs pad it to a multiple of 8 bytes. */
struct sp_bpf_text {
	u64 length;
	char text[];
};

/*
 * The value in every global's map. A key is its columns end to end: an s64, or a string padded
 * with NULs to its column's width.
 */
struct sp_bpf_element {
	/*
	 * CLOCK_MONOTONIC at its insertion, made to differ from the writer's last. It orders an
	 * array's elements. Of a per-CPU element, the lowest that is not 0 counts.
	 */
	u64 born_ns;
	/* An s64, a struct sp_bpf_text, or an aggregate as core/maps/aggregate.h lays it out. */
	s64 value[];
};

/* As the `born_ns` of a scalar's half: a handler has stored or preserved a value there. */
#define SP_IS_SET 1

/*
 * An entry of a key index: the array map that lists an array's keys in order of age. An array has
 * one if it wraps, or if handlers must visit all of it and the kernel cannot. The first entries
 * hold the numbers below, in `born_ns`. Then comes a ring for the handlers, of twice the array's
 * capacity. Last, for each half, the runner lists what it has stored there, the newest first.
 */
struct sp_bpf_listing {
	u64 born_ns;
	char key[];
};

enum {
	SP_RING_START,
	SP_HANDLERS_LISTED,
	SP_RUNNER_LISTED,	/* and one more, for the second half */
	SP_FIRST_LISTING = SP_RUNNER_LISTED + 2,
};

#define SP_RING_SIZE(capacity) (2 * (capacity))
#define SP_RUNNER_LISTINGS(capacity, half) (SP_FIRST_LISTING + SP_RING_SIZE(capacity) + (half) * (capacity))
#define SP_KEY_INDEX_SIZE(capacity, halves) SP_RUNNER_LISTINGS(capacity, halves)

/*
 * A key cache is a row of places, whose size is a power of two. Each holds an element and then its
 * key. Instead of `born_ns` it counts the visits of any key, and the one that reaches the limit
 * settles there until the runner empties that half. So a busy key is likelier to than an early one.
 */
#define SP_KEY_CACHE_BITS 13
#define SP_KEY_CACHE_SIZE (1 << SP_KEY_CACHE_BITS)
#define SP_KEY_CACHE_ENTRY(cpu, half, number, count) ((2 * (cpu) + (half)) * (count) + (number))
#define SP_VISITS_TO_SETTLE 13

#ifndef __bpf__

enum sp_bpf_sharing {
	/* A long that only event handlers use during the run. It is the word `word`. */
	SP_SHARED_WORD,
	/*
	 * Handlers only add to it. The runner flips the gate, waits for handlers to finish, adds the
	 * idle half to its own copy, and empties that half. An array's halves are the per-CPU hashes
	 * maps[0] and maps[1]; a scalar's are the two entries of the per-CPU array maps[0].
	 */
	SP_SHARED_BUFFERED,
	/*
	 * maps[0] holds it: a hash for an array, and an array map for a scalar. If it has a `view_bit`,
	 * it has two halves in the same way, and the idle one is empty between native handlers.
	 */
	SP_SHARED_LIVE,
};

struct sp_bpf_global {
	u32 global;		/* its place in sp_script.globals */
	enum sp_bpf_sharing sharing;
	bool is_only_read;	/* by event handlers, so the runner's copy is always current */
	bool is_only_stored;	/* so a half has only what is new, and the runner has the rest */
	u32 view_bit;
	u32 word;		/* for an array, the runner puts its capacity there, and sizes its maps */
	u32 location;		/* to blame if the runner's copy overflows */
	const char *maps[2];
	const char *key_index;	/* or NULL */
	u32 key_size;
	u32 key_widths[9];	/* before Linux 5.11, a string of the runner's may be too long */
	u32 element_size;	/* a string that the runner stores always fits */
	u32 overflow_reason;	/* 0 if no handler adds an element */
	const char *extensions;	/* if it can grow: see growth_protocol.h */
	u32 growth_words;
	bool is_filled_in_loop;
	const char *obstacle;	/* or why it cannot */
	u32 cache;		/* its number, if `place_size` is not 0 */
	u32 place_size;
};

/*
 * What a timer, procfs or input handler does with a global. All but the last take effect at one
 * switch of the views, before it first uses any. Event handlers go on meanwhile, as if it had ended.
 */
enum sp_bpf_exchange_kind {
	SP_EXCHANGE_COLLECT,	/* takes what they have added or stored, which none of them reads */
	/* A count that is collected by itself first. If it is 0, the handler will use only such sums. */
	SP_EXCHANGE_GUARD,
	SP_EXCHANGE_COPY,	/* only reads it: see preserve.h */
	SP_EXCHANGE_RESET,	/* takes it, and leaves `number`, or nothing */
	SP_EXCHANGE_ADVANCE,	/* adds `number` to what they only read */
	SP_EXCHANGE_PUBLISH,	/* replaces it at a second switch, as the handler ends */
};

struct sp_bpf_exchange {
	u32 site;
	u32 global;		/* its place in sp_bpf_globals */
	enum sp_bpf_exchange_kind kind;
	s64 number;
};

/* Bytes that the runner stores in an array map before it attaches anything. */
struct sp_bpf_contents {
	const char *map;
	bool is_repeated;	/* each entry gets all of them at `offset`, instead of the next value */
	u32 offset;
	const char *bytes;
	u32 size;
};

struct sp_bpf_reason {
	const char *format;
	bool is_limit;
};

/* These are in the generated bpf_tables.c. */
extern const struct sp_bpf_global sp_bpf_globals[];
extern const u32 sp_bpf_global_count;
extern const struct sp_bpf_exchange sp_bpf_exchanges[];
extern const u32 sp_bpf_exchange_count;
extern const u32 sp_bpf_key_cache_count;
extern const struct sp_bpf_contents sp_bpf_contents[];
extern const u32 sp_bpf_contents_count;
extern const struct sp_bpf_reason sp_bpf_reasons[];
extern const u32 sp_bpf_reason_count;

#endif
#endif
