/*
 * The system calls whose returns are awaited, one for each thread. Only a thread itself touches
 * its record, so there is no lock.
 */
#ifndef SP_OPEN_CALLS_H
#define SP_OPEN_CALLS_H

#include "core/types.h"

struct sp_open_call {
	u32 run;	/* in sp_syscall_sites */
	u32 abi;
	s64 number;
	s64 saved[];	/* the @entry values of each site in the run, end to end */
};

/* False after sp_refuse(). */
bool sp_create_open_calls(u32 saved_size);
void sp_destroy_open_calls(void);

/* A record for the current thread, or NULL if there is no room. */
struct sp_open_call *sp_open_call(void);
/* NULL if the current thread has none. */
struct sp_open_call *sp_find_open_call(void);
void sp_close_call(struct sp_open_call *call);

#endif
