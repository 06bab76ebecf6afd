/* Runs a handler again after faulting in a page that it needs. ir/prefetch.py makes that safe. */
#include "module/memory/absent_pages.h"
#include "module/event.h"
#include "core/memory/page_faults.h"

sp_cold void sp_restart(struct sp_context *c, sp_handler handler)
{
	const struct sp_site *site = c->site;
	struct sp_frame frame = sp_frame_in(c);

	for (u32 restarts = 1; c && c->failure; restarts++) {
		unsigned long address = c->absent_address;

		c->failure = SP_OK;
		sp_end_hit(c, frame, false);
		frame.may_sleep = restarts < SP_MOST_RESTARTS && sp_fault_in(address);
		c = sp_run_hit(site, handler, frame);
	}
	if (c)
		sp_end_hit(c, frame, handler == site->handler);
}
