/*
 * The process that notices writers for file_guard.h. It is not a thread, so that it goes on while
 * the runner is stopped, and while the kernel closes the probes of one that was killed.
 *
 * A read lease makes a writer wait in open(), but for at most fs.lease-break-time, and closing
 * thousands of uprobes takes minutes. So when half of that time has passed, an open gate makes
 * everybody else wait instead, for as long as need be, and the writer is let go.
 *
 * There are no leases on a file that is open for writing, nor on most network file systems. Such a
 * file has the gate all the time, and each open passes if the ctime has not changed. So has a file
 * whose lease was broken for nothing: a lease fails an open with O_NONBLOCK, and the writer must
 * succeed when it tries again.
 */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/platform.h"
#include "loader/user/guard_process.h"
#include "loader/machine.h"
#include "loader/user/open_gate.h"
#include "runner/descriptors.h"
#include "runner/files/file_use.h"

#define TICK_MS 100
#define NEVER (~0ULL)
#define NS_PER_SECOND 1000000000ULL
/* Two writes within one tick of the kernel may leave the same ctime. */
#define LONGEST_KERNEL_TICK_US 10000

enum { POLLED_REQUESTS, POLLED_BREAKS, POLLED_GATES };

struct guard {
	u32 id;
	int file;
	struct open_gate gate;
	bool has_lease;
	struct stat status;	/* at the start */
	bool is_changing;
	u64 lease_ends_ns;	/* once it is changing */
	u64 gate_is_due_ns;
};

static pid_t runner;
static int requests, notices;
static struct guard *guards;
static u32 count;
/* Of each file whose lease has been broken, as it was before that. */
static struct stat *broken;
static u32 broken_count;

static void *resized(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory)
		_exit(EXIT_FAILURE);
	return memory;
}

static bool has_changed(int file, const struct stat *before)
{
	struct stat now;

	return fstat(file, &now) || !is_same_version(before, &now);
}

static bool was_broken_for_nothing(int file)
{
	for (u32 i = 0; i < broken_count; i++)
		if (!has_changed(file, &broken[i]))
			return true;
	return false;
}

static bool has_gate(const struct guard *guard)
{
	return guard->gate.descriptor >= 0;
}

static void start_guard(u32 id, int file)
{
	struct guard guard = { .id = id, .file = file, .gate.descriptor = -1 };

	fstat(file, &guard.status);
	if (was_broken_for_nothing(file))
		guard.gate = create_open_gate(file);
	guard.has_lease = !has_gate(&guard) && !fcntl(file, F_SETLEASE, F_RDLCK);
	if (!guard.has_lease && !has_gate(&guard))
		guard.gate = create_open_gate(file);
	if (!guard.has_lease)
		usleep(LONGEST_KERNEL_TICK_US);
	guards = resized(guards, (count + 1) * sizeof(*guards));
	guards[count++] = guard;
}

/* Tells whether the file was left open to all while it was changing. */
static bool stop_guard(u32 id)
{
	bool was_exposed = false;

	for (struct guard *guard = guards; guard < guards + count; guard++) {
		if (guard->id != id)
			continue;
		was_exposed = guard->is_changing && !has_gate(guard) &&
			      (!guard->has_lease || sp_platform_now_ns() >= guard->lease_ends_ns);
		destroy_open_gate(&guard->gate);
		close(guard->file);
		*guard = guards[--count];
		break;
	}
	return was_exposed;
}

/* False once the runner has closed its end. */
static bool serve_request(void)
{
	u32 id;
	union passed_descriptor passed;
	struct iovec part = { &id, sizeof(id) };
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof(passed) };
	bool answer = false;
	int file;

	if (recvmsg(requests, &message, 0) <= 0)
		return false;
	if (CMSG_FIRSTHDR(&message)) {
		memcpy(&file, CMSG_DATA(&passed.header), sizeof(file));
		start_guard(id, file);
	} else {
		answer = stop_guard(id);
	}
	return write(requests, &answer, sizeof(answer)) > 0;
}

static void announce_change(struct guard *guard)
{
	u64 now = sp_platform_now_ns(), seconds = 45;

	read_number_file(&seconds, "/proc/sys/fs/lease-break-time");
	broken = resized(broken, (broken_count + 1) * sizeof(*broken));
	broken[broken_count++] = guard->status;
	guard->is_changing = true;
	guard->lease_ends_ns = seconds ? now + seconds * NS_PER_SECOND : NEVER;
	guard->gate_is_due_ns = seconds ? now + seconds * NS_PER_SECOND / 2 : NEVER;
	/* Only the runner can close its probes. */
	if (write(notices, &guard->id, sizeof(guard->id)) > 0 && getppid() == runner)
		kill(runner, SIGCONT);
}

static void look_for_writer(struct guard *guard)
{
	if (guard->is_changing)
		return;
	if (guard->has_lease ? fcntl(guard->file, F_GETLEASE) != F_RDLCK :
			       has_changed(guard->file, &guard->status))
		announce_change(guard);
}

/* Tells whether it needs another look after a while. */
static bool tend(struct guard *guard)
{
	/* The runner may hold the lock that closing the probes needs. */
	if (has_gate(guard))
		take_opens(&guard->gate, runner);
	look_for_writer(guard);
	if (!guard->is_changing) {
		let_opens_pass(&guard->gate);
		return !guard->has_lease;
	}
	if (guard->has_lease && sp_platform_now_ns() >= guard->gate_is_due_ns) {
		guard->gate_is_due_ns = NEVER;
		guard->gate = create_open_gate(guard->file);
		if (has_gate(guard))
			guard->has_lease = fcntl(guard->file, F_SETLEASE, F_UNLCK);
	}
	return guard->has_lease;
}

static int open_lease_breaks(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	return signalfd(-1, &signals, SFD_NONBLOCK);
}

void run_guard_process(pid_t parent, int request_socket, int notice_pipe)
{
	bool takes_requests = true;
	struct pollfd *polled = NULL;
	int breaks;

	runner = parent;
	requests = request_socket;
	notices = notice_pipe;
	setsid();
	prctl(PR_SET_NAME, "stapy-guard");
	close_all_but(requests, notices);
	breaks = open_lease_breaks();

	/* A dying runner may close the socket long before the last of its probes. */
	while (breaks >= 0 && getppid() == runner) {
		struct signalfd_siginfo signal;
		bool ticks = !takes_requests;

		(void)!read(breaks, &signal, sizeof(signal));
		polled = resized(polled, (POLLED_GATES + count) * sizeof(*polled));
		polled[POLLED_REQUESTS] = (struct pollfd){ takes_requests ? requests : -1, POLLIN, 0 };
		polled[POLLED_BREAKS] = (struct pollfd){ breaks, POLLIN, 0 };
		for (u32 i = 0; i < count; i++) {
			ticks |= tend(&guards[i]);
			polled[POLLED_GATES + i] = (struct pollfd){ guards[i].gate.descriptor, POLLIN, 0 };
		}
		poll(polled, POLLED_GATES + count, ticks ? TICK_MS : -1);
		if (polled[POLLED_REQUESTS].revents)
			takes_requests = serve_request();
	}
	_exit(EXIT_SUCCESS);
}
