/* Probes on the tracepoints of the kernel image. */
#include "module/event.h"
#include "module/events/event_sites.h"
#include "module/events/tracepoints.h"
#include "core/platform.h"

static struct sp_hook *hooks;

static void disarm(void)
{
	for (u32 i = 0; i < sp_tracepoint_site_count; i++)
		sp_detach_hook(&hooks[i]);
	sp_wait_for_hooks();
	sp_platform_free(hooks);
}

static bool arm(void)
{
	if (!sp_can_call_back())
		return false;
	hooks = sp_platform_allocate(sp_tracepoint_site_count * sizeof(*hooks));
	if (!hooks)
		return sp_refuse(ENOMEM, "cannot allocate the script's tracepoint probes");
	for (u32 i = 0; i < sp_tracepoint_site_count; i++) {
		const struct sp_tracepoint_site *site = &sp_tracepoint_sites[i];

		hooks[i] = (struct sp_hook){ site->name, site->callback, (void *)site->site, NULL };
		if (!sp_attach_hook(&hooks[i])) {
			disarm();
			return false;
		}
	}
	return true;
}

const struct sp_family sp_tracepoint_family = { .arm = arm, .disarm = disarm };
