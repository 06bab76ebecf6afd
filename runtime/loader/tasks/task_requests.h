/* What the parts of the loader that follow tasks have in common. */
#ifndef LOADER_TASK_REQUESTS_H
#define LOADER_TASK_REQUESTS_H

#include "bpf/tasks/task_protocol.h"

/* Returns the descriptor to close for detaching. It does not return if it fails. */
int attach_to_tracepoint(const char *tracepoint, const char *program);

/* Runs the programs that are attached to task_rename, and takes their answer. */
void make_request(struct sp_task_request *request);

/* Whether the target is the command of -c. */
bool target_is_command(void);
bool has_global_pids(void);
void require_global_pids(void);

#endif
