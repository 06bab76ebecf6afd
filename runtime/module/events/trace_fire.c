/* What the probes on the tracepoints of the image and on those of modules have in common. */
#include "module/event.h"
#include "module/events/event_sites.h"

bool sp_can_call_back(void)
{
	if (IS_ENABLED(CONFIG_CFI_CLANG) || IS_ENABLED(CONFIG_CFI))
		return sp_refuse(0, "this kernel checks the types of callbacks, and would trap on "
				    "that of a kernel.trace probe; use --runtime=bpf");
	return true;
}

void sp_fire_tracepoint(const struct sp_site *site, const u64 *arguments)
{
	sp_fire(site, site->handler, (struct sp_frame){ .arguments = arguments });
}
