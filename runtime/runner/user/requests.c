/* Handlers that a process asks for, where they run in the runner itself. */
#include "core/platform.h"
#include "core/request.h"
#include "runner/backend.h"
#include "runner/user/platform.h"

bool sp_serve(const struct sp_site *site, struct sp_request_text *value)
{
	u64 start = sp_platform_now_ns();
	int errors = sp_session.errors;

	if (sp_session.stopping)
		return false;
	user_context.value = value;
	sp_run_non_event(&user_context, site, sp_limits.maxaction_interruptible);
	if (sp_script.is_timed)
		sp_add_timing(&user_context, sp_platform_now_ns() - start);
	return sp_session.errors == errors;
}

void backend_input(const char *bytes, u32 count)
{
	sp_session.take_input(bytes, count);
}
