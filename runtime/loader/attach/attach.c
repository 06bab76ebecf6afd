#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "loader/attach/attach.h"
#include "loader/attach/detaching.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"

int attach_with_cookie(int event, const char *program, u64 cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	int link = -1, error;

	if (event < 0)
		return -1;
	if (sp_loader.has_cookies)
		link = bpf_link_create(program_named(program), event, ATTACH_TO_PERF_EVENT, &options);
	else if (!ioctl(event, PERF_EVENT_IOC_SET_BPF, program_named(program)))
		return detach_at_exit(event);
	/* A link holds on to its event. */
	error = errno;
	close(event);
	errno = error;
	return detach_at_exit(link);
}

void leave_attached(void)
{
}
