/* The table that generated code fills for the task finder. */
#ifndef SP_TASK_SITES_H
#define SP_TASK_SITES_H

#include "core/script.h"

enum sp_task_event {
	SP_TASK_BEGIN,
	SP_TASK_END,
	SP_TASK_THREAD_BEGIN,
	SP_TASK_THREAD_END,
	SP_TASK_SYSCALL,
	SP_TASK_SYSCALL_RETURN,
	SP_TASK_MMAP,
	SP_TASK_MUNMAP,
	SP_TASK_EVENTS
};

/* A choice of processes. With nothing set, it is all that are traced. */
struct sp_selector {
	int pid;
	bool has_file;
	u32 file;		/* the executable's number in the manifest */
	const char *build_id;	/* the executable's, in hexadecimal */
};

struct sp_task_site {
	const struct sp_site *site;
	u32 selector;
};

struct sp_task_sites {
	const struct sp_task_site *sites;
	u32 count;
};

extern const struct sp_selector sp_selectors[];
extern const u32 sp_selector_count;
extern const struct sp_task_sites sp_task_sites[SP_TASK_EVENTS];

extern const struct sp_family sp_task_family;
/* These come after that one. */
extern const struct sp_family sp_task_syscall_family;
extern const struct sp_family sp_task_mapping_family;

#endif
