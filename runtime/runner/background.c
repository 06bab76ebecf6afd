#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/background.h"
#include "runner/report.h"
#include "runner/signals.h"

/* A script that starts a command at every exec would otherwise fill the machine. */
#define MOST_RUNNING 256
#define MOST_WAITING 65536
#define CANNOT_RUN 127

struct command {
	struct command *next;
	char text[];
};

/* A module's records are read by a thread of their own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct command *first_waiting, *last_waiting;
static pid_t running[MOST_RUNNING];
static int running_count, waiting_count;

/* The wait for the command of -c may have taken some already. */
static void forget_ended(void)
{
	for (int i = running_count - 1; i >= 0; i--)
		if (waitpid(running[i], NULL, WNOHANG))
			running[i] = running[--running_count];
}

static void start(const char *command)
{
	pid_t child = fork();

	if (child > 0) {
		running[running_count++] = child;
	} else if (child < 0) {
		report_warning("system() cannot start '%s': %m", command);
	} else {
		restore_signals();
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(CANNOT_RUN);
	}
}

bool tend_background(void)
{
	bool is_busy;

	pthread_mutex_lock(&lock);
	forget_ended();
	while (running_count < MOST_RUNNING && waiting_count) {
		struct command *command = first_waiting;

		first_waiting = command->next;
		waiting_count--;
		start(command->text);
		free(command);
	}
	is_busy = running_count;
	pthread_mutex_unlock(&lock);
	return is_busy;
}

void start_in_background(const char *text)
{
	static bool has_warned;

	pthread_mutex_lock(&lock);
	if (waiting_count < MOST_WAITING) {
		struct command *command = grow(NULL, sizeof(*command) + strlen(text) + 1);

		strcpy(command->text, text);
		command->next = NULL;
		*(waiting_count++ ? &last_waiting->next : &first_waiting) = command;
		last_waiting = command;
	} else if (!has_warned) {
		report_warning("system() leaves commands out while %d are waiting for their turn; "
			       "call it less often", MOST_WAITING);
		has_warned = true;
	}
	pthread_mutex_unlock(&lock);
	tend_background();
}
