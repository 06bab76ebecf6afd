#include <linux/string.h>

#include "module/events/tracepoints.h"
#include "core/values/buffer.h"
#include "core/session.h"

struct search {
	const char *name;
	struct tracepoint *found;
};

static void compare(struct tracepoint *tracepoint, void *data)
{
	struct search *search = data;

	if (!search->found && !strcmp(tracepoint->name, search->name))
		search->found = tracepoint;
}

struct tracepoint *sp_find_tracepoint(const char *name)
{
	struct search search = { .name = name };

	for_each_kernel_tracepoint(compare, &search);
	return search.found;
}

bool sp_attach_hook_to(struct sp_hook *hook, struct tracepoint *tracepoint)
{
	int error = tracepoint_probe_register(tracepoint, hook->callback, hook->data);

	if (error)
		return sp_refuse(-error, "the kernel refused a probe on the tracepoint %s",
				 SP_STRING(sp_c_string(hook->name)));
	hook->attached = tracepoint;
	return true;
}

bool sp_attach_hook(struct sp_hook *hook)
{
	struct tracepoint *tracepoint = sp_find_tracepoint(hook->name);

	if (!tracepoint)
		return sp_refuse(0, "the running kernel has no tracepoint %s; "
				    "check its configuration, and translate the script for it",
				 SP_STRING(sp_c_string(hook->name)));
	return sp_attach_hook_to(hook, tracepoint);
}

void sp_detach_hook(struct sp_hook *hook)
{
	if (hook->attached)
		tracepoint_probe_unregister(hook->attached, hook->callback, hook->data);
	hook->attached = NULL;
}
