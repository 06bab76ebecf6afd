#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/attach/detaching.h"
#include "loader/user/file_guard.h"
#include "loader/user/guard_process.h"
#include "runner/descriptors.h"
#include "runner/main_thread_calls.h"
#include "runner/report.h"
#include "runner/signals.h"

struct file_guard {
	u32 id;
	void (*before_change)(void *data);
	void *data;
	int *probes;
	u32 probe_count;
	struct file_guard *next;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct file_guard *guards;
static pid_t process;
static int requests, notices;
static _Atomic bool is_exiting;

void lock_guards(void)
{
	pthread_mutex_lock(&lock);
}

void unlock_guards(void)
{
	pthread_mutex_unlock(&lock);
}

/* A failure means that the process is gone, which take_notices() deals with. */
static bool ask(u32 id, int file)
{
	union passed_descriptor passed = {
		.header = { .cmsg_len = CMSG_LEN(sizeof(file)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	struct iovec part = { &id, sizeof(id) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	bool answer = false;

	if (file >= 0) {
		memcpy(CMSG_DATA(&passed.header), &file, sizeof(file));
		message.msg_control = &passed;
		message.msg_controllen = sizeof(passed);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(requests, &message, MSG_NOSIGNAL)) > 0)
		(void)!TEMP_FAILURE_RETRY(read(requests, &answer, sizeof(answer)));
	return answer;
}

static void finish(struct file_guard *guard, bool is_changing)
{
	struct file_guard **link = &guards;

	while (*link != guard)
		link = &(*link)->next;
	*link = guard->next;
	detach_early(guard->probes, guard->probe_count);
	if (is_changing)
		guard->before_change(guard->data);
	if (ask(guard->id, -1))
		report_warning("a probed file was overwritten before its probes were out, as neither a "
			       "lease nor fanotify could hold it; restart whatever has just loaded it, "
			       "and use --runtime=kernel on this machine");
	free(guard->probes);
	free(guard);
}

void end_guard(struct file_guard *guard)
{
	finish(guard, false);
}

static void *take_notices(sp_unused void *nothing)
{
	u32 id;

	while (TEMP_FAILURE_RETRY(read(notices, &id, sizeof(id))) == sizeof(id)) {
		struct file_guard *guard;

		lock_guards();
		for (guard = guards; guard && guard->id != id; guard = guard->next)
			;
		if (guard)
			finish(guard, true);
		unlock_guards();
	}
	if (!is_exiting) {
		report_error("the process stapy-guard, which keeps probes out of overwritten files, "
			     "has died, so the run ends; start it again");
		ask_to_stop();
	}
	return NULL;
}

static void start_process(void)
{
	pid_t runner = getpid();
	int sockets[2], ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) || pipe2(ends, O_CLOEXEC) ||
	    (process = fork()) < 0)
		die("cannot start a process to guard the probed files: %m; end some and try again, "
		    "or use --runtime=kernel");
	if (!process)
		run_guard_process(runner, sockets[1], ends[1]);
	close(sockets[1]);
	close(ends[1]);
	requests = sockets[0];
	notices = ends[0];
	start_thread(take_notices, NULL);
}

/* With a priority it follows detach_now(), so the files are guarded until their last probe is gone. */
__attribute__((__destructor__(101))) static void stop_process(void)
{
	is_exiting = true;
	if (process > 0 && !waitpid(process, NULL, WNOHANG) && !kill(process, SIGKILL))
		waitpid(process, NULL, 0);
}

struct file_guard *guard_file(int descriptor, void (*before_change)(void *data), void *data)
{
	struct file_guard *guard = grow(NULL, sizeof(*guard));
	static u32 last_id;
	int own;

	if (!process)
		start_process();
	*guard = (struct file_guard){ ++last_id, before_change, data, .next = guards };
	guards = guard;

	/* A lease belongs to an open file, so each guard needs its own. */
	own = open(path_of_descriptor(descriptor).text, O_RDONLY | O_CLOEXEC);
	ask(guard->id, own < 0 ? descriptor : own);
	close(own);
	return guard;
}

int guard_probe(struct file_guard *guard, int probe)
{
	return add_descriptor(&guard->probes, &guard->probe_count, probe);
}
