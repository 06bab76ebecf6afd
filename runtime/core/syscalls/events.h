/* What a handler can ask about a tracepoint or a system call. */
#ifndef SP_EVENTS_H
#define SP_EVENTS_H

#include "core/context.h"

/* A system call's own arguments are followed by these. */
enum { SP_CALL_ARGUMENTS = 6, SP_CALL_NUMBER = 6, SP_CALL_RESULT, SP_CALL_ABI, SP_CALL_VALUES };

static inline s64 sp_in_system_call(struct sp_context *c)
{
	return c->in_system_call;
}

/* Only for a system call, and for a packet's verdict. */
void sp_set_event_argument(struct sp_context *c, s64 number, s64 value);
/* Only for a system call. */
void sp_syscall_arguments(struct sp_context *c, struct sp_buffer *text);

/* 1 if the current task is in a 32-bit call on a 64-bit kernel, else 0. */
s64 sp_syscall_abi(struct sp_context *c);
void sp_syscall_name(struct sp_context *c, struct sp_buffer *name, s64 number, s64 abi);
s64 sp_syscall_number(struct sp_context *c, struct sp_str name, s64 abi);

/* `style` is a literal, which probes/trace/argument_formats.py knows. Some need a neighbouring argument too. */
void sp_decode(struct sp_context *c, struct sp_buffer *text, struct sp_str style, s64 value,
	       s64 neighbour);

#endif
