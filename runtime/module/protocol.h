/*
 * How the runner drives a module: through /proc/stapy_NAME, which root can open once. It sends
 * the commands below in their order, reads records, and polls for POLLPRI, which means that the
 * script wants to stop. Closing the file, for whatever reason, disarms the probes. Writing to
 * it, as another thread can during SP_START, means that no more probes need be placed.
 */
#ifndef SP_PROTOCOL_H
#define SP_PROTOCOL_H

#include "core/session.h"

#define SP_CONTROL_PREFIX "stapy_"

/* The name of the runner's child that loads the module, and unloads it. */
#define SP_KEEPER_NAME "stapy-keeper"
/* A parameter in sysfs, which reads Y once that keeper and its runner are both dead. */
#define SP_ABANDONED_NAME "stapy_abandoned"

/* The same for 32-bit and 64-bit runners. */
struct sp_request {
	u64 arguments[2];
	struct sp_tally tally;
	s64 refusal_errno;
	char refusal[SP_REFUSAL_SIZE];	/* empty on success */
};

#define SP_COMMAND(number) _IOWR('S', number, struct sp_request)

#define SP_SET		SP_COMMAND(1)	/* pointers to a name and a value */
#define SP_ADD_FILE	SP_COMMAND(2)	/* a descriptor of the manifest's next file, and its identity size */
#define SP_START	SP_COMMAND(3)	/* bytes of buffer per CPU, or 0; arms and runs begin probes */
#define SP_STOP		SP_COMMAND(4)	/* disarms, runs end probes, and fills in the tally */
#define SP_INPUT	SP_COMMAND(16)	/* while it runs: a pointer to standard input, and a count */

/*
 * While it runs, when a file has changed. A file's identity size is how many bytes at its start tell
 * its build from any other.
 *
 * Attaching takes SP_FILE() and that size. The first argument comes back as 0 if the inode was
 * attached already, and its probes have been right all along. Detaching takes SP_FILE().
 */
#define SP_ATTACH_FILE	SP_COMMAND(17)
#define SP_DETACH_FILE	SP_COMMAND(18)
#define SP_FILE(number, descriptor) ((u64)(number) << 32 | (u32)(descriptor))

/*
 * In place of a run, for `stapyrun --check`: moves a trap to a Thumb nop in the runner, or removes it
 * for 0. The first argument comes back as the hits of the last one.
 */
#define SP_TRY_TRAP	SP_COMMAND(19)

#endif
