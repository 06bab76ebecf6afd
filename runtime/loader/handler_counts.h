/* What event handlers count about themselves. */
#ifndef LOADER_HANDLER_COUNTS_H
#define LOADER_HANDLER_COUNTS_H

#include "core/session.h"

/* The errors are only those that were not sent. */
struct sp_tally count_losses(void);
void report_stand_ins(void);
/* For the caller to free. NULL if there are no event handlers. */
u64 *count_drops_by_cpu(void);
/* Fails the run, if that is why a handler has stopped it. */
void report_overload(struct sp_context *c);
/* For -t: adds the handlers' times to the session's. */
void collect_timings(void);

/* The hits for which the kernel has run no program, between these two. The gate is closed at both. */
void start_counting_misses(void);
void add_misses(struct sp_tally *tally);

/* Kernel probes set this as they are attached, to take part in those two. */
extern const struct miss_counter {
	void (*start)(void);
	void (*finish)(struct sp_tally *tally);
} *kprobe_miss_counter;
/* How often programs of the kind SP_OVERFLOW_PROGRAM should have run. */
extern u64 overflows_due;

#endif
