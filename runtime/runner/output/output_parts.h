/* What records.c needs of output.c. All but the first are for whoever holds the lock. */
#ifndef RUNNER_OUTPUT_PARTS_H
#define RUNNER_OUTPUT_PARTS_H

#include "runner/output/entry.h"

void lock_output(void);
void unlock_output(void);

/* Of what the runner says itself, now. */
struct origin runner_origin(void);
void write_in_style(const struct entry *entry);

/* What is reported between these two has this origin. */
void begin_message(const struct origin *origin);
void end_message(void);

#endif
