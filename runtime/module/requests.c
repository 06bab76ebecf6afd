#include <linux/sched/signal.h>

#include "module/event.h"
#include "core/request.h"

enum outcome { SERVED, FAILED, NOT_NOW };

static enum outcome try_serving(const struct sp_site *site, struct sp_request_text *value)
{
	struct sp_context *c = sp_enter(NULL, true);
	int errors = READ_ONCE(sp_session.errors);
	bool ran;

	if (!c)
		return NOT_NOW;
	c->value = value;
	c->in_user_space = false;
	c->is_return = false;
	sp_run_non_event(c, site, sp_limits.maxaction_interruptible);
	ran = c->failure != SP_SKIPPED;
	c->failure = SP_OK;
	sp_leave(c, ran);
	if (!ran)
		return NOT_NOW;
	return READ_ONCE(sp_session.errors) == errors ? SERVED : FAILED;
}

bool sp_serve(const struct sp_site *site, struct sp_request_text *value)
{
	enum outcome outcome;

	/* The begin probes may still be running, or another handler may hold the globals. */
	while ((outcome = try_serving(site, value)) == NOT_NOW) {
		if (READ_ONCE(sp_session.stopping) || READ_ONCE(sp_session.is_disarmed) ||
		    fatal_signal_pending(current))
			return false;
		schedule_timeout_killable(1);
	}
	cond_resched();
	return outcome == SERVED;
}
