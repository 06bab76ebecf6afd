/* The processes and threads that have begun and not yet ended, by their IDs. */
#ifndef SP_TASK_TABLE_H
#define SP_TASK_TABLE_H

#include "module/tasks/selectors.h"

struct sp_task_record {
	struct hlist_node in_chain;
	pid_t id;
	u32 threads;		/* of a process: those with records of their own */
	struct sp_identity identity;
};

/* False after sp_refuse(). */
bool sp_create_task_table(void);
void sp_destroy_task_table(void);

/* The caller serialises these. Adding one more than MAXTASKS ends the run, and gives NULL. */
struct sp_task_record *sp_find_task(pid_t id);
struct sp_task_record *sp_add_task(pid_t id, const struct sp_identity *identity);
void sp_remove_task(struct sp_task_record *record);

/* The identity of the current process, if it has begun. It takes no lock; for task context only. */
bool sp_own_identity(struct sp_identity *identity);

#endif
