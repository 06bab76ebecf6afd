/* -A, --dump, --stop and --recorders. */
#ifndef RUNNER_FLIGHT_COMMANDS_H
#define RUNNER_FLIGHT_COMMANDS_H

#include "runner/options.h"

/* Returns the exit status. */
int run_flight_command(const struct options *options);

/* For a recorder that failed to start: prints what its own ring holds, and removes that. */
void hand_over_flight_ring(void);

#endif
