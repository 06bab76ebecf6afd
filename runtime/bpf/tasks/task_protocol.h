/*
 * What the programs that follow tasks share with the runner.
 *
 *   sp_marks        a byte of enum sp_mark for each process ID, SP_MARKS_PER_ENTRY to an entry. The
 *                   runner sizes it, and marks the processes that are already there
 *   sp_executables  a hash whose keys are struct sp_executable
 *   sp_tasks        a hash of the tasks that have begun, which the runner sizes to MAXTASKS
 *   sp_overflow     an array of one u64, which is set if sp_tasks was full
 *   sp_request      an array of one struct sp_task_request
 */
#ifndef SP_BPF_TASK_PROTOCOL_H
#define SP_BPF_TASK_PROTOCOL_H

#include "core/types.h"

#define SP_MARKS_PER_ENTRY 4096

enum sp_mark {
	SP_DESCENDANT = 1,	/* or the target itself */
	SP_NAMED = 2,		/* by process(PID). A later process with that ID does not have it */
	SP_GONE = 4,
};

/* An inode that a selector names. A program that is replaced during the run has several. */
struct sp_executable {
	u64 inode;
	u64 number;
};

/*
 * The runner has a program do something by giving itself its own name, with the program attached
 * to task_rename. That works on every kernel, and handlers can be attached behind it.
 */
struct sp_task_request {
	u64 thread;		/* the runner, while it is asking */
	u64 is_following;	/* so tasks begin and end */
	u64 has_target;
	u64 was_served;

	/* For sp_learn_executable. */
	u64 descriptor;
	u64 executable;

	/* For sp_visit_task. It begins with the runner's own process, if `process` is 0. */
	u64 process;		/* the address of a leader */
	u64 task;		/* that of one of its threads; 0 once all processes have been visited */
	u64 first_process;
	u64 left_out;		/* a process ID */
};

#endif
