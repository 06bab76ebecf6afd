/* What generated code is made of. It includes no other header but those of its primitives. */
#ifndef SP_HANDLER_H
#define SP_HANDLER_H

#include "core/values/arithmetic.h"
#include "core/values/buffer.h"
#include "core/maps/lock.h"
#include "core/maps/order.h"
#include "core/output.h"
#include "core/session.h"

#define SP_NO_LIMIT 0x7fffffffffffffffLL

/* After a step that can fail: note where in the script it was, and leave. */
#define SP_CHECK(where, label) do {			\
	if (sp_unlikely(c->failure)) {			\
		c->location = where;			\
		goto label;				\
	}						\
} while (0)

/* The same where the callee has noted a better place. */
#define SP_PASS_ON(label) do {				\
	if (sp_unlikely(c->failure))			\
		goto label;				\
} while (0)

#define SP_CHARGE(actions, where, label) do {			\
	if (sp_unlikely((c->actions_left -= actions) < 0) &&	\
	    sp_out_of_actions(c, where))			\
		goto label;					\
} while (0)

/* False if the handler may go on after all. */
bool sp_out_of_actions(struct sp_context *c, u32 location) __attribute__((__cold__));

/* Brackets a recursive function. */
void sp_descend(struct sp_context *c);

static inline void sp_ascend(struct sp_context *c)
{
	c->nesting--;
}

static inline bool sp_catch(struct sp_context *c)
{
	if (c->failure != SP_CATCHABLE)
		return false;
	c->failure = SP_OK;
	c->stand_ins += c->lacks_page;
	c->lacks_page = false;
	return true;
}

/* The last step of every handler: report, deliver, unlock. */
void sp_settle(struct sp_context *c);

static inline void sp_finish(struct sp_context *c)
{
	if (c->failure || c->staged || c->claims)
		sp_settle(c);
}

static inline bool sp_can_divide(struct sp_context *c, s64 divisor)
{
	if (sp_unlikely(!divisor))
		sp_fail(c, "division by 0");
	return divisor;
}

static inline s64 sp_divide(struct sp_context *c, s64 dividend, s64 divisor)
{
	return sp_can_divide(c, divisor) ? sp_quotient(dividend, divisor) : 0;
}

static inline s64 sp_modulo(struct sp_context *c, s64 dividend, s64 divisor)
{
	return sp_can_divide(c, divisor) ? sp_remainder(dividend, divisor) : 0;
}

void sp_error(struct sp_context *c, struct sp_str message);
void sp_warn(struct sp_context *c, struct sp_str message);

static inline void sp_exit(sp_unused struct sp_context *c)
{
	sp_request_stop();
}

static inline void sp_abort(struct sp_context *c)
{
	sp_request_stop();
	c->failure = SP_ABORTED;
}

static inline s64 sp_target(sp_unused struct sp_context *c)
{
	return sp_session.target;
}

static inline s64 sp_runner_pid(sp_unused struct sp_context *c)
{
	return sp_session.runner;
}

static inline void sp_probe_point(struct sp_context *c, struct sp_buffer *point)
{
	sp_assign(point, sp_c_string(c->site->point));
}

static inline void sp_probe_name(struct sp_context *c, struct sp_buffer *name)
{
	sp_assign(name, sp_c_string(c->site->name));
}

static inline void sp_probe_function(struct sp_context *c, struct sp_buffer *function)
{
	sp_assign(function, sp_c_string(c->site->function));
}

static inline s64 sp_is_return(struct sp_context *c)
{
	return c->is_return;
}

static inline s64 sp_relocate(struct sp_context *c, s64 link_address)
{
	return (unsigned long)link_address + c->load_bias;
}

static inline s64 sp_event_argument(struct sp_context *c, s64 number)
{
	return c->arguments[number];
}

/* The offset is into struct pt_regs. */
static inline s64 sp_register(struct sp_context *c, s64 offset)
{
	return *(unsigned long *)((char *)c->registers + offset);
}

static inline void sp_set_register(struct sp_context *c, s64 offset, s64 value)
{
	*(unsigned long *)((char *)c->registers + offset) = value;
}

#endif
