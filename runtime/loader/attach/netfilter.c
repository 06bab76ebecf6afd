/* Probes on netfilter's hooks, in the runner's network namespace. */
#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/session.h"
#include "loader/attach/attach.h"
#include "loader/object.h"
#include "loader/attach/sites.h"

#define MOST_STEPS_ASIDE 256

/* What BPF_LINK_CREATE takes for netfilter. */
struct link_request {
	u32 program, target, type, flags;
	u32 family, hook;
	s32 priority;
	u32 hook_flags;
};

/*
 * A program can have neither the first priority, nor the last, nor one that is taken. It steps
 * ahead of the hook that has it, which is where a module's would run.
 */
static bool link_to(const struct sp_packet_hook *hook)
{
	struct link_request request = {
		.program = program_named(hook->attachment->program),
		.type = NETFILTER_ATTACHMENT,
		.family = hook->family,
		.hook = hook->hook,
		.priority = hook->priority - (hook->priority == INT_MAX),
	};

	if (request.priority < INT_MIN + MOST_STEPS_ASIDE)
		request.priority = INT_MIN + MOST_STEPS_ASIDE;
	for (int step = 0; step < MOST_STEPS_ASIDE; step++, request.priority--) {
		if (syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request)) >= 0)
			return true;
		if (errno != EBUSY)
			break;
	}
	return false;
}

static bool arm(void)
{
	for (u32 i = sp_packet_hook_count; i--;)
		if (!link_to(&sp_packet_hooks[i]))
			return sp_refuse(errno, "the kernel refused the netfilter probes; use fewer, "
						"or --runtime=kernel");
	return true;
}

const struct sp_family sp_bpf_packet_family = { .arm = arm, .disarm = leave_attached };
