#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/output/detach.h"
#include "runner/output/flight_commands.h"
#include "runner/output/flight_ring.h"
#include "runner/report.h"
#include "runner/signals.h"

bool has_detached;

static int starter = -1, starters_output;

static _Noreturn void wait_for_start(int news, pid_t recorder)
{
	int status = -1;
	char started;

	if (read(news, &started, 1) == 1)
		_exit(EXIT_SUCCESS);
	waitpid(recorder, &status, 0);
	if (!WIFEXITED(status))
		die("the recorder was killed before it had started; see 'dmesg | tail'");
	_exit(WEXITSTATUS(status));
}

static int set_aside(int descriptor)
{
	return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/* At once, or a command that it starts would keep the starter's terminal or pipe open. */
static void leave_streams(int nothing)
{
	starters_output = set_aside(STDOUT_FILENO);
	message_descriptor = set_aside(STDERR_FILENO);
	for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
		dup2(nothing, descriptor);
	close(nothing);
}

void prepare_to_detach(void)
{
	int nothing, ends[2];
	pid_t recorder;

	do
		nothing = open("/dev/null", O_RDWR);
	while (nothing >= 0 && nothing <= STDERR_FILENO);
	if (nothing < 0)
		die("cannot open /dev/null: %m; try 'mount -t devtmpfs none /dev'");
	signal(SIGCHLD, SIG_DFL);
	if (pipe2(ends, O_CLOEXEC) || (recorder = fork()) < 0)
		die("cannot start the recorder: %m; end some processes and try again");
	close(ends[!!recorder]);
	if (recorder)
		wait_for_start(ends[0], recorder);
	starter = ends[1];
	setsid();
	leave_streams(nothing);
}

void detach(void)
{
	if (starter < 0 || has_detached)
		return;
	if (*flight_name) {
		dprintf(starters_output, "%s\n", flight_name);
		report_hint("'stapyrun -A %s' shows the newest output and follows it; "
			    "--stop in place of -A ends the run", flight_name);
	} else {
		dprintf(starters_output, "%d\n", getpid());
	}
	close(starters_output);
	close(message_descriptor);
	message_descriptor = -1;
	has_detached = true;
	/* If the starter was interrupted, nobody knows of this run. */
	if (write(starter, "", 1) != 1)
		ask_to_stop();
	close(starter);
}

void finish_flight(void)
{
	if (!exit_status())
		detach();
	end_flight_ring(exit_status());
	if (*flight_name && !has_detached) {
		dup2(starters_output, STDOUT_FILENO);
		hand_over_flight_ring();
	}
}
