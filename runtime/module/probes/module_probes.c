/* Probes in other modules. They are placed whenever a module comes, and removed when it goes. */
#include <linux/mutex.h>
#include <linux/notifier.h>

#include "module/control.h"
#include "module/event.h"
#include "module/probes/kprobe_set.h"
#include "module/probes/modules.h"
#include "core/embedded_calls.h"
#include "core/handler.h"
#include "core/platform.h"

#define WARNING_SIZE 256

/* Handlers read a section's address through `known`, so that a lost one gives a read fault. */
struct section_place {
	unsigned long *known;
	unsigned long address;
};

struct watch {
	const struct sp_module *wanted;
	struct module *loaded;
	struct section_place *places;
	struct sp_kprobe_set probes;
	bool was_seen;
	char unsaid[WARNING_SIZE];
};

static struct watch *watches;
static struct task_struct *arming_task;
static DEFINE_MUTEX(watch_lock);

/* Another task may borrow a handler's context only while probes run. Else the warning must wait. */
static __printf(2, 3) void warn(struct watch *watch, const char *format, ...)
{
	char text[WARNING_SIZE];
	struct sp_context *c;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (current == arming_task) {
		sp_warn_while_arming("%s", text);
	} else if ((c = sp_enter(NULL, false))) {
		sp_warn(c, sp_c_string(text));
		sp_flush(c);
		sp_leave(c, false);
	} else {
		memcpy(watch->unsaid, text, sizeof(text));
	}
}

static bool is_the_wanted_build(const struct watch *watch, const struct module *module)
{
	const char *build_id = watch->wanted->build_id;

	return !*build_id || sp_module_has_build_id(module, build_id);
}

static void find_sections(struct watch *watch)
{
	for (u32 i = 0; i < watch->wanted->section_count; i++) {
		const struct sp_module_section *section = &watch->wanted->sections[i];
		struct section_place *place = &watch->places[i];

		if (!place->address)
			place->address = sp_section_address(watch->loaded, section);
		if (watch->loaded->state == MODULE_STATE_LIVE && sp_is_init_section(section))
			place->address = 0;
		smp_store_release(&place->known, place->address ? &place->address : NULL);
	}
}

static void place(struct watch *watch, const struct sp_kernel_site *site)
{
	const struct sp_module_section *section = &watch->wanted->sections[site->section];
	unsigned long start = watch->places[site->section].address;
	int error;

	if (!start && sp_is_init_section(section)) {
		warn(watch, "the module %s has already started, so a probe in its init code will "
			    "fire only if it is loaded again", watch->wanted->name);
		return;
	}
	if (!start) {
		warn(watch, "the loaded module %s has no %s, so a probe there will not fire",
		     watch->wanted->name, *section->name ? section->name : section->landmark);
		return;
	}
	error = sp_place_kprobe(&watch->probes, site, start + site->address,
				(unsigned long)watch->places);
	if (error)
		warn(watch, "the kernel refused a probe at %pS (%pe), so it will not fire",
		     (void *)(start + site->address), ERR_PTR(error));
}

/* A task that is loading the module does not answer to the runner's signals. */
static bool is_cut_short(void)
{
	return current == arming_task && sp_arming_is_cut_short();
}

static void attach(struct watch *watch, struct module *module)
{
	const struct sp_module *wanted = watch->wanted;
	const struct sp_kernel_site *site;

	watch->loaded = module;
	watch->was_seen = true;
	if (!is_the_wanted_build(watch, module)) {
		warn(watch, "the module %s that was just loaded is not the build that the script "
			    "was translated for (build-id %s), so it is not probed",
		     wanted->name, wanted->build_id);
		return;
	}
	if (!sp_create_kprobes(&watch->probes, wanted->sites, wanted->site_count)) {
		warn(watch, "there is no memory for the probes in the module %s", wanted->name);
		return;
	}
	find_sections(watch);
	while (!is_cut_short() && (site = sp_next_kprobe(&watch->probes)))
		place(watch, site);
}

static void detach(struct watch *watch)
{
	sp_destroy_kprobes(&watch->probes);
	if (watch->places)
		memset(watch->places, 0, watch->wanted->section_count * sizeof(*watch->places));
	watch->loaded = NULL;
}

/* A module that was already on its way in when the run started is first met as it goes live. */
static int on_module_event(__always_unused struct notifier_block *block, unsigned long state,
			   void *data)
{
	struct module *module = data;

	mutex_lock(&watch_lock);
	for (struct watch *watch = watches; watch < watches + sp_module_count; watch++) {
		if (strcmp(module->name, watch->wanted->name))
			continue;
		if (state == MODULE_STATE_GOING)
			detach(watch);
		else if (!watch->loaded)
			attach(watch, module);
		else if (state == MODULE_STATE_LIVE)
			find_sections(watch);
	}
	mutex_unlock(&watch_lock);
	return NOTIFY_DONE;
}

/* After kprobes' own notifier, which adds the module's functions to the blacklist. */
static struct notifier_block notifier = { .notifier_call = on_module_event, .priority = -1 };

static bool attach_if_loaded(struct watch *watch)
{
	struct module *module = sp_get_module(watch->wanted->name);
	bool fits = !module || is_the_wanted_build(watch, module);

	mutex_lock(&watch_lock);
	if (module && fits && !watch->loaded)
		attach(watch, module);
	mutex_unlock(&watch_lock);
	module_put(module);
	return fits || sp_refuse(0, "the loaded module %s is not the build that the script was "
				    "translated for (build-id %s); build the script again against it",
				 SP_STRING(sp_c_string(watch->wanted->name)),
				 SP_STRING(sp_c_string(watch->wanted->build_id)));
}

static void release(void)
{
	unregister_module_notifier(&notifier);
	for (u32 i = 0; watches && i < sp_module_count; i++) {
		detach(&watches[i]);
		sp_platform_free(watches[i].places);
	}
	sp_platform_free(watches);
}

static void disarm(void)
{
	bool any_was_seen = false;

	unregister_module_notifier(&notifier);
	for (u32 i = 0; i < sp_module_count; i++) {
		any_was_seen |= watches[i].was_seen;
		if (*watches[i].unsaid)
			sp_warn_while_arming("%s", watches[i].unsaid);
	}
	if (!any_was_seen)
		sp_warn_while_arming("the module %s was never loaded, so no probe in it could fire",
				     sp_modules[0].name);
	release();
}

static bool create_watches(void)
{
	bool has_memory = true;

	watches = sp_platform_allocate(sp_module_count * sizeof(*watches));
	for (u32 i = 0; watches && i < sp_module_count; i++) {
		watches[i].wanted = &sp_modules[i];
		watches[i].places =
			sp_platform_allocate(sp_modules[i].section_count * sizeof(struct section_place));
		has_memory &= !!watches[i].places;
	}
	return (watches && has_memory) || sp_refuse(ENOMEM, "cannot allocate the probes in modules");
}

static bool arm(void)
{
	bool is_armed = create_watches();

	arming_task = current;
	if (is_armed)
		register_module_notifier(&notifier);
	for (u32 i = 0; is_armed && i < sp_module_count; i++)
		is_armed = attach_if_loaded(&watches[i]);
	arming_task = NULL;
	if (!is_armed)
		release();
	return is_armed;
}

const struct sp_family sp_module_family = { .arm = arm, .disarm = disarm };
