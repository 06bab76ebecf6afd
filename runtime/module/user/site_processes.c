#include "module/user/site_processes.h"
#include "core/platform.h"

struct pid **sp_site_processes;

static void disarm(void)
{
	for (u32 i = 0; sp_site_processes && i < sp_user_site_count; i++)
		put_pid(sp_site_processes[i]);
	sp_platform_free(sp_site_processes);
}

static bool arm(void)
{
	bool armed;

	sp_site_processes = sp_platform_allocate(sp_user_site_count * sizeof(*sp_site_processes));
	armed = sp_site_processes || sp_refuse(ENOMEM, "cannot allocate the user-space probes");
	for (u32 i = 0; armed && i < sp_user_site_count; i++)
		armed = sp_hold_process(sp_user_sites[i].pid, &sp_site_processes[i]);
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_user_site_family = { .arm = arm, .disarm = disarm };
