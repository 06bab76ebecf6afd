/* What the task finder offers to the families that build on it. */
#ifndef SP_TASK_FINDER_H
#define SP_TASK_FINDER_H

#include "module/tasks/task_table.h"

/* If set, it is called after process.begin, while the process's address space is the current one. */
extern void (*sp_after_process_begin)(const struct sp_identity *identity, struct task_struct *task);

#endif
