#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/session.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/tasks/task_requests.h"
#include "runner/report.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU

int attach_to_tracepoint(const char *tracepoint, const char *program)
{
	int link = bpf_raw_tracepoint_open(tracepoint, program_named(program));

	if (link < 0)
		die("cannot attach to the tracepoint %s: %m; %s", tracepoint, advice_for(errno));
	return link;
}

void make_request(struct sp_task_request *request)
{
	int map = map_named("sp_request");
	char name[16];

	request->thread = gettid();
	request->was_served = false;
	write_entry(map, 0, request);
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
	read_entry(map, 0, request);
	if (!request->was_served)
		die("BPF cannot follow processes from inside a PID namespace; run the script outside it");
}

bool target_is_command(void)
{
	siginfo_t child;

	return sp_session.target && !waitid(P_PID, sp_session.target, &child, WEXITED | WNOHANG | WNOWAIT);
}

bool has_global_pids(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == FIRST_PID_NAMESPACE;
}

void require_global_pids(void)
{
	if (!has_global_pids())
		die("BPF cannot follow processes from inside a PID namespace; run the script outside it");
}
