/* What passes between file_guard.c and the process that it forks. */
#ifndef LOADER_GUARD_PROCESS_H
#define LOADER_GUARD_PROCESS_H

#include <sys/socket.h>
#include <sys/types.h>

#include "core/types.h"

/*
 * A request is a guard's ID as a u32. With a descriptor it starts that guard, and without one it
 * ends it. The answer is a bool: whether new contents could have been run with the old probes.
 *
 * A notice is an ID too. That file is about to change, so the runner closes its probes, and then
 * ends the guard.
 */
union passed_descriptor {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* `requests` is a socket, and `notices` a pipe. It ends when the runner has, or on SIGKILL. */
_Noreturn void run_guard_process(pid_t runner, int requests, int notices);

#endif
