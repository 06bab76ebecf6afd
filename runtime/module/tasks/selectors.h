/* Which of the task finder's sites a process concerns. */
#ifndef SP_SELECTORS_H
#define SP_SELECTORS_H

#include "module/event.h"
#include "module/tasks/task_sites.h"

/* What selectors go by. It holds until exec, and is only ever compared. */
struct sp_identity {
	const struct pid *process;
	const struct inode *executable;
	const char *build_id;	/* a selector's, or NULL */
	bool is_traced;
};

/* False after sp_refuse(). */
bool sp_create_selectors(void);
void sp_destroy_selectors(void);
bool sp_selects_by_build_id(void);

/* Of a task whose address space is the current one. False if no selector takes it. */
bool sp_identify(struct task_struct *task, struct sp_identity *identity);
/* The same for a child, from the identity of its parent. */
bool sp_inherit(struct task_struct *child, struct sp_identity *identity);

static inline bool sp_has_sites(enum sp_task_event event)
{
	return sp_task_sites[event].count;
}

/* Runs the handlers for an event of `task`, in the script's order. */
void sp_announce(enum sp_task_event event, const struct sp_identity *identity,
		 struct task_struct *task, const u64 *arguments);

#endif
