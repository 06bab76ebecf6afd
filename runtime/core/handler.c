/* How handlers fail, and what becomes of the run when they do. */
#include "core/values/arithmetic.h"
#include "core/handler.h"
#include "core/platform.h"
#include "core/values/text_sink.h"

#define USUAL_MAXACTION 1000
#define ACTIONS_PER_ELEMENT 200

static int count(int *counter)
{
	int seen;

	do
		seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
	while (seen < __INT_MAX__ && !sp_platform_exchange_if(counter, seen, seen + 1));
	return seen < __INT_MAX__ ? seen + 1 : seen;
}

static void set_message(struct sp_context *c, const char *format, const union sp_value *values)
{
	struct sp_text_sink message = sp_text_sink(c->message->text, sp_message_size());

	sp_format(&message.sink, format, values);
	c->message->length = sp_terminate(&message);
}

void sp_raise_values(struct sp_context *c, enum sp_failure failure, const char *format,
		     const union sp_value *values)
{
	set_message(c, format, values);
	c->failure = failure;
	c->is_at_limit = false;
}

void sp_error(struct sp_context *c, struct sp_str message)
{
	sp_assign(c->message, message);
	c->failure = SP_CATCHABLE;
	c->is_at_limit = false;
}

void sp_warn(struct sp_context *c, struct sp_str message)
{
	sp_record(c, SP_RECORD_WARNING, "s", SP_VALUES(SP_STRING(message)));
}

/* A report's work grows with the arrays, so its limit does too, unless that was lowered. */
static bool extend_for_report(struct sp_context *c)
{
	if (!c->site->is_report || c->is_extended || sp_limits.maxaction < USUAL_MAXACTION)
		return false;
	c->is_extended = true;
	c->actions_left += ACTIONS_PER_ELEMENT * sp_element_count();
	return c->actions_left >= 0;
}

bool sp_out_of_actions(struct sp_context *c, u32 location)
{
	if (extend_for_report(c))
		return false;
	sp_raise(c, SP_FATAL, "MAXACTION exceeded; raise the limit with -DMAXACTION=N");
	c->is_at_limit = true;
	c->location = location;
	return true;
}

void sp_descend(struct sp_context *c)
{
	if (++c->nesting > sp_limits.maxnesting)
		sp_fail(c, "MAXNESTING exceeded; raise the limit with -DMAXNESTING=N");
	else if ((unsigned long)__builtin_frame_address(0) < c->stack_floor)
		sp_fail(c, "the stack is used up after %d nested calls, whatever MAXNESTING allows; "
			   "use a loop instead of recursion", SP_NUMBER(c->nesting));
	else
		return;
	c->is_at_limit = true;
}

static void fail_session(void)
{
	sp_session.failed = true;
	sp_request_stop();
}

sp_cold void sp_give_up(struct sp_context *c, const char *format, const union sp_value *values)
{
	if (sp_session.failed)
		return;
	set_message(c, format, values);
	sp_record_error(c, SP_NO_LOCATION, sp_view(c->message));
	fail_session();
}

sp_cold void sp_give_up_overloaded(struct sp_context *c, u64 busy_ns, u64 all_ns, u32 cpu)
{
	sp_give_up(c, "probe overhead exceeded threshold: handlers took %d of %d ms on CPU %d; "
		      "probe less, or raise -DSTP_OVERLOAD_THRESHOLD=NANOSECONDS",
		   SP_VALUES(SP_NUMBER(sp_quotient(busy_ns, 1000000)),
			     SP_NUMBER(sp_quotient(all_ns, 1000000)), SP_NUMBER(cpu)));
}

static void settle_error(struct sp_context *c)
{
	int errors = count(&sp_session.errors);

	if (sp_script.suppresses_errors)
		return;
	sp_record_error(c, c->location, sp_view(c->message));
	if (errors <= sp_limits.maxerrors)
		return;
	if (!c->is_at_limit)
		sp_session.has_erred = true;
	fail_session();
}

static void settle_skip(struct sp_context *c)
{
	if (count(&sp_session.skipped) > sp_limits.maxskipped && !sp_script.suppresses_errors)
		sp_give_up(c, "more than %d hits were skipped because globals stayed locked; "
			      "raise the limit with -DMAXSKIPPED=N, or use aggregates",
			   SP_VALUES(SP_NUMBER(sp_limits.maxskipped)));
}

static sp_noinline sp_cold void settle_failure(struct sp_context *c)
{
	if (c->failure == SP_SKIPPED && c->will_retry)
		return;
	if (c->failure == SP_SKIPPED)
		settle_skip(c);
	else if (c->failure == SP_CATCHABLE || c->failure == SP_FATAL)
		settle_error(c);
	c->failure = SP_OK;
	c->lacks_page = false;
}

/* True if the handler must run again. It then keeps its failure, as a sign to the caller. */
static sp_noinline sp_cold bool abandon_for_restart(struct sp_context *c)
{
	/* A prefetch changes no global, so one of its loops may not end. The handler runs without it. */
	if (c->failure == SP_FATAL && c->may_restart)
		c->absent_address = 0;
	else if (c->failure != SP_RESTARTING)
		return false;
	c->staged = 0;
	c->staged_records = 0;
	if (c->claims)
		sp_release_locks(c);
	return true;
}

void sp_settle(struct sp_context *c)
{
	if (sp_unlikely(c->failure) && abandon_for_restart(c))
		return;
	/* Deliver under the locks, so that output is in the order in which globals changed. */
	sp_flush(c);
	if (c->claims)
		sp_release_locks(c);
	if (c->failure)
		settle_failure(c);
}
