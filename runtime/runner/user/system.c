/* In the `user` runtime, the current task is the runner. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "core/values/buffer.h"
#include "core/platform.h"
#include "core/system.h"

static void name_of(pid_t process, struct sp_buffer *name)
{
	char path[32], text[32] = "";
	int file;

	snprintf(path, sizeof(path), "/proc/%d/comm", process);
	file = open(path, O_RDONLY | O_CLOEXEC);
	if (file >= 0) {
		if (read(file, text, sizeof(text) - 1) < 0)
			text[0] = '\0';
		close(file);
	}
	sp_assign(name, (struct sp_str){ text, strcspn(text, "\n") });
}

void sp_execname(sp_unused struct sp_context *c, struct sp_buffer *name)
{
	name_of(getpid(), name);
}

void sp_pexecname(sp_unused struct sp_context *c, struct sp_buffer *name)
{
	name_of(getppid(), name);
}

s64 sp_wall_clock_ns(sp_unused struct sp_context *c)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

s64 sp_load_average(sp_unused struct sp_context *c, s64 index)
{
	struct sysinfo machine;

	return sysinfo(&machine) ? 0 : machine.loads[index] >> (SI_LOAD_SHIFT - 11);
}

SP_DEFINE_READER(pid, getpid())
SP_DEFINE_READER(tid, gettid())
SP_DEFINE_READER(ppid, getppid())
SP_DEFINE_READER(uid, getuid())
SP_DEFINE_READER(euid, geteuid())
SP_DEFINE_READER(gid, getgid())
SP_DEFINE_READER(egid, getegid())
SP_DEFINE_READER(cpu, sched_getcpu())
SP_DEFINE_READER(monotonic_clock_ns, sp_platform_now_ns())
SP_DEFINE_READER(cycles, sp_platform_now_ns())
