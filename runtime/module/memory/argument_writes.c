/*
 * set_int_arg() and the like mention this in every script, so it must not link the system calls in.
 */
#include "module/events/event_sites.h"
#include "core/syscalls/events.h"

void (*sp_change_system_call)(struct sp_context *c, s64 number, s64 value);

void sp_set_event_argument(struct sp_context *c, s64 number, s64 value)
{
	if (c->in_system_call)
		sp_change_system_call(c, number, value);
	else	/* a packet's verdict, which its hook reads back */
		((u64 *)c->arguments)[number] = value;
}
