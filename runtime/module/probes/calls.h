/*
 * The user-space calls in progress. A call is known by its process, its stack pointer and its site,
 * so a fiber may end it on another thread, and one that never returns is not taken for another.
 * A child starts with those of the thread that forked, and a thread's go when it does.
 */
#ifndef SP_CALLS_H
#define SP_CALLS_H

#include <linux/list.h>

#include "core/types.h"

struct sp_call {
	struct hlist_node in_chain;
	struct list_head in_age;
	pid_t process, thread;
	unsigned long stack;		/* the stack pointer once it has returned */
	const void *owner;		/* its struct sp_site, unless it only notes a reentry */

	unsigned long return_address;
	unsigned long kept_registers;	/* a digest of those that it must preserve */
	unsigned long load_bias;
	u32 unwinds;			/* sp_unwinds() when it was last seen */
	bool has_values;
	bool has_left;			/* by a jump to unknown code */
	bool is_unseen;			/* and is counted so, as its return address has no probe */
	s64 saved[];
};

/* Counts this thread's exceptions and longjmps, with those of a few others. */
u32 *sp_unwinds(void);

/* When all are in use, the oldest call is given up. NULL if even that is impossible. */
struct sp_call *sp_new_call(const void *owner, unsigned long stack);
void sp_free_call(struct sp_call *call);

void sp_keep_call(struct sp_call *call);
/* The same for a call that has just begun. It frees those whose frame this one has taken over. */
void sp_begin_call(struct sp_call *call);
/* Takes out the one that was kept last, or returns NULL. With no owner, it is one that has left. */
struct sp_call *sp_take_call(const void *owner, unsigned long stack);

#endif
