/* -F: the run goes on in a session of its own, and its starter waits only until it is under way. */
#ifndef RUNNER_DETACH_H
#define RUNNER_DETACH_H

#include <stdbool.h>

extern bool has_detached;

/* Returns in a new process. The old one ends with the status of a run that fails to start. */
void prepare_to_detach(void);

/* These do nothing without the above. */
void detach(void);
/* Once all output is written. */
void finish_flight(void);

#endif
