/* The memory of the probed code. A bad address is a script error, never a fault. */
#ifndef SP_MEMORY_H
#define SP_MEMORY_H

#include "core/context.h"

enum sp_space { SP_KERNEL, SP_USER };

/* Each runtime that can read memory has its own. A module's sets c->absent_address if it fails. */
bool sp_copy_memory(struct sp_context *c, enum sp_space space, void *to, s64 address, u32 size);
void sp_fault(struct sp_context *c, const char *what, enum sp_space space, s64 address);

/* The size is 1, 2, 4 or 8, and the result is zero-extended. */
s64 sp_read_kernel(struct sp_context *c, s64 address, s64 size);
s64 sp_read_user(struct sp_context *c, s64 address, s64 size);
void sp_write_kernel(struct sp_context *c, s64 address, s64 size, s64 value);
void sp_write_user(struct sp_context *c, s64 address, s64 size, s64 value);

/* At most `limit` characters. A negative limit means as many as fit. */
void sp_kernel_string(struct sp_context *c, struct sp_buffer *string, s64 address, s64 limit);
void sp_user_string(struct sp_context *c, struct sp_buffer *string, s64 address, s64 limit);

void sp_kernel_bytes(struct sp_context *c, struct sp_buffer *blob, s64 address, s64 count);
void sp_user_bytes(struct sp_context *c, struct sp_buffer *blob, s64 address, s64 count);

/* These two bracket a prefetch: see ir/prefetch.py. */
static inline s64 sp_may_restart(struct sp_context *c)
{
	return c->may_restart;
}

static inline void sp_end_prefetch(struct sp_context *c)
{
	c->may_restart = false;
	c->actions_left = sp_limits.maxaction;
}

/* The memory behind a stand-in has been read after all. */
static inline void sp_retract_stand_in(struct sp_context *c)
{
	c->stand_ins--;
}

#endif
