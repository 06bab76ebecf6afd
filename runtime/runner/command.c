#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/command.h"
#include "runner/command_words.h"
#include "runner/report.h"
#include "runner/files/run_inputs.h"
#include "runner/signals.h"

#define CANNOT_RUN 127

static pid_t child;
static int gate = -1;
static bool has_ended;
static int status;

static _Noreturn void wait_and_run(const char *command, char **words, int waiting)
{
	char go;

	if (read(waiting, &go, 1) != 1)
		_exit(EXIT_SUCCESS);
	restore_signals();
	execvp(words[0], words);
	if (errno == ENOENT && !strchr(words[0], '/'))
		execl("/bin/sh", "sh", "-c", command, NULL);	/* perhaps a built-in */
	report_error("cannot run '%s': %m; check the command given to -c", words[0]);
	_exit(CANNOT_RUN);
}

pid_t prepare_command(const char *command)
{
	char **words = words_of(command);
	int ends[2];

	note_program(words[0]);
	/* Adopt the command's orphans, so that they still count as its descendants. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0)
		die("cannot start '%s': %m; end some processes and try again", command);
	if (!child) {
		close(ends[1]);
		wait_and_run(command, words, ends[0]);
	}
	close(ends[0]);
	gate = ends[1];
	return child;
}

void release_command(void)
{
	if (child && write(gate, "", 1) != 1)
		ask_to_stop();
}

bool command_has_ended(void)
{
	int child_status;
	pid_t ended;

	while (child && (ended = waitpid(-1, &child_status, WNOHANG)) > 0) {
		if (ended == child) {
			has_ended = true;
			status = child_status;
		}
	}
	return has_ended;
}

void finish_command(bool was_interrupted)
{
	if (!child)
		return;
	close(gate);
	if (!command_has_ended())
		return;
	if (WIFEXITED(status) && WEXITSTATUS(status)) {
		report_warning("Child process exited with status %d", WEXITSTATUS(status));
		mark_failed();
	} else if (WIFSIGNALED(status) && !was_interrupted) {
		report_warning("Child process exited with signal %d (%s)", WTERMSIG(status),
			       strsignal(WTERMSIG(status)));
		mark_failed();
	}
}
