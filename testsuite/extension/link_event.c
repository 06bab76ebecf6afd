/* Probes on the changes of network interfaces. */
#include <linux/netdevice.h>

#include "module/event.h"
#include "module/link_event.h"

static int on_change(struct notifier_block *block, unsigned long event, void *data)
{
	for (u32 i = 0; i < sp_link_site_count; i++) {
		const struct sp_link_site *link = &sp_link_sites[i];

		if (link->event == event)
			sp_fire(link->site, link->site->handler, (struct sp_frame){});
	}
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = on_change };

static bool arm(void)
{
	int error = register_netdevice_notifier(&notifier);

	return !error || sp_refuse(-error, "cannot watch the network interfaces");
}

static void disarm(void)
{
	unregister_netdevice_notifier(&notifier);
}

const struct sp_family sp_link_family = { .arm = arm, .disarm = disarm };
