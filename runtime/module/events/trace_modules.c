/* Probes on tracepoints that come and go with their modules. */
#include <linux/module.h>

#include "module/event.h"
#include "module/events/event_sites.h"
#include "module/events/tracepoints.h"
#include "core/platform.h"

struct probe {
	struct sp_hook hook;
	bool was_attached;
};

static struct probe *probes;

static void attach(struct probe *probe, struct tracepoint *tracepoint)
{
	if (!probe->hook.attached && sp_attach_hook_to(&probe->hook, tracepoint))
		probe->was_attached = true;
}

/* Registering this tells it of the modules that are there, and unregistering it of their going. */
static int on_module(__always_unused struct notifier_block *self, unsigned long state, void *data)
{
	const struct module *module = ((struct tp_module *)data)->mod;

	for (u32 i = 0; i < module->num_tracepoints; i++) {
		struct tracepoint *tracepoint = tracepoint_ptr_deref(&module->tracepoints_ptrs[i]);

		for (struct probe *each = probes; each < probes + sp_module_tracepoint_site_count; each++) {
			if (state == MODULE_STATE_COMING && !strcmp(tracepoint->name, each->hook.name))
				attach(each, tracepoint);
			else if (state == MODULE_STATE_GOING && each->hook.attached == tracepoint)
				sp_detach_hook(&each->hook);
		}
	}
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = on_module };

static void release(void)
{
	for (u32 i = 0; i < sp_module_tracepoint_site_count; i++)
		sp_detach_hook(&probes[i].hook);
	sp_wait_for_hooks();
	sp_platform_free(probes);
}

static void disarm(void)
{
	unregister_tracepoint_module_notifier(&notifier);
	for (u32 i = 0; i < sp_module_tracepoint_site_count; i++)
		if (!probes[i].was_attached && sp_module_tracepoint_sites[i].is_wanted_by_name)
			sp_warn_while_arming("neither the kernel nor a loaded module had the tracepoint %s, "
					     "so its probe never fired", probes[i].hook.name);
	release();
}

static bool arm(void)
{
	int error;

	if (!sp_can_call_back())
		return false;
	probes = sp_platform_allocate(sp_module_tracepoint_site_count * sizeof(*probes));
	if (!probes)
		return sp_refuse(ENOMEM, "cannot allocate the script's tracepoint probes");
	for (u32 i = 0; i < sp_module_tracepoint_site_count; i++) {
		const struct sp_tracepoint_site *site = &sp_module_tracepoint_sites[i];
		struct tracepoint *built_in = sp_find_tracepoint(site->name);

		probes[i].hook = (struct sp_hook){ site->name, site->callback, (void *)site->site, NULL };
		if (built_in)
			attach(&probes[i], built_in);
	}
	error = register_tracepoint_module_notifier(&notifier);
	if (!error)
		return true;
	release();
	return sp_refuse(-error, "cannot follow the tracepoints of modules");
}

const struct sp_family sp_module_tracepoint_family = { .arm = arm, .disarm = disarm };
