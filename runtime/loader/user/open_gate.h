/*
 * Making each open() or exec() of a file wait, with fanotify. It is a last resort, because Debian's
 * kernels mark themselves as tainted once it is used.
 */
#ifndef LOADER_OPEN_GATE_H
#define LOADER_OPEN_GATE_H

#include <sys/types.h>

#include "core/types.h"

struct open_gate {
	/* Readable when an open has come. -1 without CONFIG_FANOTIFY_ACCESS_PERMISSIONS or CAP_SYS_ADMIN. */
	int descriptor;
	int *waiting;
	u32 waiting_count;
};

struct open_gate create_open_gate(int file);
/* Those by `exempt` pass, and the others go on waiting. */
void take_opens(struct open_gate *gate, pid_t exempt);
/* Those that have been taken. */
void let_opens_pass(struct open_gate *gate);
void destroy_open_gate(struct open_gate *gate);

#endif
