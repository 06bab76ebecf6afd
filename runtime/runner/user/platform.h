#ifndef RUNNER_USER_PLATFORM_H
#define RUNNER_USER_PLATFORM_H

#include <poll.h>

#include "core/context.h"
#include "core/records.h"

#define WAIT_FOR_EVER (~0ULL)

extern struct sp_context user_context;
/* Set while the error of a handler that ran elsewhere is raised here. */
extern const struct sp_origin *borrowed_origin;

/* Set while the script has timers. Returns the nanoseconds until the next one is due. */
extern u64 (*run_due_timers)(void);
/* Likewise. Runs or counts the ticks that are still due as the run ends. */
extern void (*finish_timers)(void);
/* When a handler in the kernel called exit(), which the runner may learn much later; or 0. */
extern u64 event_exit_ns;

void prepare_user_context(void);
/* Dies with the reason that was given to sp_refuse(). */
void require(bool succeeded);
void wait_for(struct pollfd *waited, int count, u64 wait_ns);

/* The bytes that a script may ask for: half of the machine's, as for a module. */
u64 memory_allowance(void);

#endif
