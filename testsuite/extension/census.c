/* Runs the handler of each site once, when the begin probes have run. */
#include "census.h"

#ifdef __KERNEL__
#include "module/events/event_sites.h"
#define fire(site) sp_fire_tracepoint(site, NULL)
#else
#include "core/session.h"
#include "runner/user/platform.h"
#define fire(site) sp_run_non_event(&user_context, site, sp_limits.maxaction)
#endif

static bool arm(void)
{
	return true;
}

static void begin(void)
{
	for (u32 i = 0; i < sp_census_site_count; i++)
		fire(sp_census_sites[i].site);
}

static void disarm(void)
{
}

const struct sp_family sp_census_family = { .arm = arm, .begin = begin, .disarm = disarm };
