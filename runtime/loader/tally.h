/* What event handlers count about themselves. */
#ifndef LOADER_TALLY_H
#define LOADER_TALLY_H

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

/* Hits that a probe family knows to have been missed. It adds them as it disarms. */
extern u64 missed_by_probes;

#endif
