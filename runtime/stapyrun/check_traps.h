/* Tries what the module's traps in 32-bit ARM code need of this machine. */
#ifndef STAPYRUN_CHECK_TRAPS_H
#define STAPYRUN_CHECK_TRAPS_H

/* Runs into each form of trap. Returns how many raised the signal that a module intercepts. */
int run_into_traps(void);
#define TRAP_FORMS 3

/* Has a module move its trap to an address, or remove it for 0. Returns the hits of the last one. */
typedef long trap_mover(unsigned long address);

/* How many times a processor ran code as it was before a trap came or went. */
long count_stale_fetches(trap_mover *move_trap, int *processors);

#endif
