/* `stapyrun --check`: what this machine lets probes do. */
#ifndef STAPYRUN_CHECK_H
#define STAPYRUN_CHECK_H

#include "stapyrun/check_traps.h"

/* Prints its findings, and returns the exit status. Without a module, `move_trap` is NULL. */
int check_machine(trap_mover *move_trap);

#endif
