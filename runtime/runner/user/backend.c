/* The `user` runtime: the whole script runs in the runner's own process. */
#include "core/platform.h"
#include "runner/backend.h"
#include "runner/manifest.h"
#include "runner/output/output.h"
#include "runner/user/platform.h"

const bool backend_takes_module = false;

void sp_platform_stopping(void)
{
}

void backend_check(sp_unused const struct options *options)
{
	read_manifest("this program", sp_manifest, sp_manifest_size);
}

void backend_load(void)
{
	prepare_user_context();
}

void backend_set(const char *name, const char *value)
{
	require(sp_configure(name, value));
}

void backend_start(sp_unused const struct options *options)
{
	require(sp_create_globals(1) && sp_create_context(&user_context, 0) && sp_arm());
	sp_begin(&user_context);
}

bool backend_wait(int signals)
{
	struct pollfd waited = { signals, POLLIN, 0 };

	while (!waited.revents) {
		u64 wait_ns = run_due_timers && !sp_session.stopping ? run_due_timers() : WAIT_FOR_EVER;

		flush_output();
		if (sp_session.stopping)
			return true;
		wait_for(&waited, 1, wait_ns);
	}
	return false;
}

struct sp_tally backend_stop(void)
{
	if (finish_timers)
		finish_timers();
	sp_disarm();
	sp_end(&user_context);
	flush_output();
	sp_destroy_context(&user_context);
	sp_destroy_globals();
	return (struct sp_tally){ .errors = sp_session.errors };
}
