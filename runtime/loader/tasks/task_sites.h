/* The tables that generated code fills for following tasks with BPF. */
#ifndef LOADER_TASK_SITES_H
#define LOADER_TASK_SITES_H

#include "loader/loader.h"

struct sp_following {
	bool sees_forks;	/* false if the kernel's types were not known */
	bool sees_exits;
	const int *pids;	/* of process(PID) */
	u32 pid_count;
	const u32 *executables;	/* their numbers in the manifest */
	u32 executable_count;
};

/* In the order in which they happen at an exec. */
enum sp_task_step { SP_STEP_THREAD_END, SP_STEP_END, SP_STEP_BEGIN, SP_STEP_THREAD_BEGIN };

struct sp_task_program {
	const struct sp_attachment *attachment;
	enum sp_task_step step;
};

extern const struct sp_following sp_following;
extern const struct sp_task_program sp_task_programs[];
extern const u32 sp_task_program_count;

/* In the order in which they are armed. */
extern const struct sp_family sp_bpf_target_set_family;
extern const struct sp_family sp_bpf_executable_family;
extern const struct sp_family sp_bpf_task_family;

#endif
