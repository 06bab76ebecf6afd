/* Acting on the kernel. Tapsets offer these only with -g, apart from ftrace's buffer. */
#ifndef SP_GURU_H
#define SP_GURU_H

#include "core/context.h"

void sp_busy_wait(struct sp_context *c, s64 microseconds);
void sp_panic(struct sp_context *c, struct sp_str message);
void sp_log_in_kernel(struct sp_context *c, s64 level, struct sp_str message);
void sp_log_stack(struct sp_context *c);
void sp_log_in_ftrace(struct sp_context *c, struct sp_str line);

extern const struct sp_family sp_signal_family;
void sp_send_signal(struct sp_context *c, s64 signal);

#endif
