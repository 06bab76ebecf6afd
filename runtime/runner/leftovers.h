/* What is left of a run that was killed together with its helper process, as in a container. */
#ifndef RUNNER_LEFTOVERS_H
#define RUNNER_LEFTOVERS_H

/* Of either runtime, and as far as this user may. Nothing of a live run is touched. */
void remove_leftovers(void);

/* Where each of this user's BPF runs has a directory for its FIFOs. */
const char *fifo_parent(void);

#endif
