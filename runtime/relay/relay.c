/*
 * The far end of --remote: relay DIRECTORY PATIENCE FILES COMMAND...
 *
 * It runs one command, and carries its streams, signals and status over ssh in the frames that a
 * guest's init uses. If the host hangs up, or says nothing for PATIENCE seconds, it ends the
 * command. Either way it then removes DIRECTORY.
 *
 * Each of the command's output FILES is a named pipe in DIRECTORY, called by its stream's number.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "guest/init.h"
#include "runner/owned_directory.h"

#define MAX_STREAMS 16
#define OUTPUT_CHUNK (1 << 14)
#define INPUT_CHUNK (1 << 18)
#define GRACE_TRIES 100
#define GRACE_PAUSE_US 50000

enum { STANDARD_OUTPUT, STANDARD_ERROR, FIRST_FILE };

static const char *directory;
static int patience, signals, streams[MAX_STREAMS], stream_count;
static time_t last_heard;
static pid_t command;
static int status = -1;
static bool owes_answer, wants_input = true;

static struct {
	struct frame_header header;
	char payload[INPUT_CHUNK];
} incoming;

static struct {
	struct frame_header header;
	char payload[OUTPUT_CHUNK];
} outgoing;

/* The host sends one piece, then waits to be asked: so a signal never queues behind input. */
static struct {
	int pipe;
	char data[INPUT_CHUNK];
	size_t size, written;
} input;

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static void close_pipe(int *pipe)
{
	if (*pipe >= 0)
		close(*pipe);
	*pipe = -1;
}

static bool is_running(void)
{
	int how;

	if (command > 0 && status < 0 && waitpid(command, &how, WNOHANG) > 0)
		status = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
	return command > 0 && status < 0;
}

/* As a terminal would. The runner hears first, so that it knows why its own child ends. */
static void signal_command(int number)
{
	if (is_running()) {
		kill(command, number);
		kill(-command, number);
	}
}

/* A relay that was killed has left its own beside ours. */
static void take_directory(void)
{
	char parent[PATH_MAX];

	own_directory(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	snprintf(parent, sizeof(parent), "%s/..", directory);
	remove_abandoned_directories(parent, "stapy-", ANY_FILES);
}

static _Noreturn void give_up(void)
{
	signal_command(SIGTERM);
	for (int number = 0; number < stream_count; number++)
		close_pipe(&streams[number]);
	for (int tries = 0; tries < GRACE_TRIES && is_running(); tries++)
		usleep(GRACE_PAUSE_US);
	signal_command(SIGKILL);
	remove_directory(directory, ANY_FILES);
	_exit(EXIT_FAILURE);
}

void die(const char *what)
{
	dprintf(STDERR_FILENO, "stapy's relay: %s: %m\n", what);
	give_up();
}

static void obey(struct frame_header frame)
{
	if (frame.kind == FRAME_PING) {
		owes_answer = true;
	} else if (frame.kind == FRAME_SIGNAL) {
		signal_command(frame.number);
	} else if (frame.kind == FRAME_CLOSE && frame.number < stream_count) {
		close_pipe(&streams[frame.number]);
	} else if (frame.kind == FRAME_INPUT && frame.size) {
		memcpy(input.data, incoming.payload, frame.size);
		input.size = frame.size;
		input.written = 0;
	} else if (frame.kind == FRAME_INPUT) {
		close_pipe(&input.pipe);
	}
}

static void hear_host(void)
{
	static size_t received;
	size_t wanted = sizeof(incoming.header) + incoming.header.size;
	ssize_t count;

	if (received < sizeof(incoming.header))
		wanted = sizeof(incoming.header);
	count = read(STDIN_FILENO, (char *)&incoming + received, wanted - received);
	if (count < 0 && errno == EAGAIN)
		return;
	if (count <= 0)
		give_up();
	last_heard = now();
	received += count;
	if (received < sizeof(incoming.header))
		return;
	if (incoming.header.size > INPUT_CHUNK)
		give_up();
	if (received == sizeof(incoming.header) + incoming.header.size) {
		received = 0;
		obey(incoming.header);
	}
}

static void write_input(void)
{
	ssize_t count = write(input.pipe, input.data + input.written, input.size - input.written);

	if (count < 0 && errno != EAGAIN)
		close_pipe(&input.pipe);
	else if (count > 0)
		wants_input = (input.written += count) == input.size;
}

static void take_signal(void)
{
	struct signalfd_siginfo signal;

	if (read(signals, &signal, sizeof(signal)) > 0 && signal.ssi_signo != SIGCHLD)
		give_up();
}

/* Every wait is here, so that the host is heeded, and missed, even while the output is stuck. */
static void wait_for(struct pollfd *wanted, int count)
{
	enum { HOST, SIGNALS, INPUT, WANTED };
	struct pollfd watched[WANTED + MAX_STREAMS] = {
		[HOST] = { STDIN_FILENO, POLLIN, 0 },
		[SIGNALS] = { signals, POLLIN, 0 },
		[INPUT] = { input.written < input.size ? input.pipe : -1, POLLOUT, 0 },
	};

	memcpy(watched + WANTED, wanted, count * sizeof(*wanted));
	poll(watched, WANTED + count, 1000);
	memcpy(wanted, watched + WANTED, count * sizeof(*wanted));
	if (watched[INPUT].revents)
		write_input();
	if (watched[SIGNALS].revents)
		take_signal();
	if (watched[HOST].revents)
		hear_host();
	if (now() - last_heard > patience)
		give_up();
}

/* Sends the first `size` bytes of outgoing.payload. */
static void send_frame(enum frame_kind kind, int number, size_t size)
{
	const char *next = (const char *)&outgoing;

	outgoing.header = (struct frame_header){ kind, number, size };
	for (size += sizeof(outgoing.header); size;) {
		ssize_t count;

		wait_for(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1);
		count = write(STDOUT_FILENO, next, size);
		if (count < 0 && errno != EAGAIN)
			give_up();
		if (count > 0) {
			next += count;
			size -= count;
		}
	}
	owes_answer = false;
}

static ssize_t forward(int file, int number)
{
	ssize_t count = read(file, outgoing.payload, OUTPUT_CHUNK);

	if (count > 0)
		send_frame(FRAME_OUTPUT, number, count);
	return count;
}

static int make_output_file(int number)
{
	char path[PATH_MAX];
	int pipe = -1;

	snprintf(path, sizeof(path), "%s/%d", directory, number);
	/* Open for writing too, it outlasts any number of opens and closes by the command. */
	if (mkfifo(path, 0600) || (pipe = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0)
		die(path);
	return pipe;
}

static void start_command(char **words, const sigset_t *usual_mask)
{
	int in[2], out[2], err[2];

	if (pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC) || pipe2(err, O_CLOEXEC) ||
	    (command = fork()) < 0)
		die("starting the command");
	if (!command) {
		setsid();
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(in[0], STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		dup2(err[1], STDERR_FILENO);
		signal(SIGPIPE, SIG_DFL);
		sigprocmask(SIG_SETMASK, usual_mask, NULL);
		execvp(words[0], words);
		dprintf(STDERR_FILENO, "ERROR: cannot run %s: %m\n", words[0]);
		_exit(126);
	}
	close(in[0]);
	close(out[1]);
	close(err[1]);
	input.pipe = in[1];
	streams[STANDARD_OUTPUT] = out[0];
	streams[STANDARD_ERROR] = err[0];
	fcntl(input.pipe, F_SETFL, O_NONBLOCK);
}

static void serve_once(void)
{
	struct pollfd watched[MAX_STREAMS];

	if (wants_input) {
		wants_input = false;
		send_frame(FRAME_WANT_INPUT, 0, 0);
	}
	if (owes_answer)
		send_frame(FRAME_READY, 0, 0);
	for (int number = 0; number < stream_count; number++)
		watched[number] = (struct pollfd){ streams[number], POLLIN, 0 };
	wait_for(watched, stream_count);
	for (int number = 0; number < stream_count; number++)
		if (watched[number].revents && !forward(streams[number], number))
			close_pipe(&streams[number]);
}

/* Only what is there now: a process left in the background may never stop. */
static void drain(int number)
{
	int waiting = 0;
	ssize_t count;

	ioctl(streams[number], FIONREAD, &waiting);
	while (waiting > 0 && (count = forward(streams[number], number)) > 0)
		waiting -= count;
}

int main(int argc, char **argv)
{
	static const int heeded[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	sigset_t mask, usual_mask;

	if (argc < 5 || atoi(argv[3]) > MAX_STREAMS - FIRST_FILE) {
		dprintf(STDERR_FILENO, "this program is the far end of stapy --remote\n");
		return EXIT_FAILURE;
	}
	directory = argv[1];
	take_directory();
	patience = atoi(argv[2]);
	last_heard = now();
	streams[STANDARD_OUTPUT] = streams[STANDARD_ERROR] = input.pipe = -1;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&mask);
	for (size_t i = 0; i < sizeof(heeded) / sizeof(*heeded); i++) {
		sigaddset(&mask, heeded[i]);
		signal(heeded[i], SIG_DFL);
	}
	sigprocmask(SIG_BLOCK, &mask, &usual_mask);
	signals = signalfd(-1, &mask, SFD_CLOEXEC);
	if (signals < 0)
		die("watching for signals, which takes CONFIG_SIGNALFD");
	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
	for (stream_count = FIRST_FILE; stream_count < FIRST_FILE + atoi(argv[3]); stream_count++)
		streams[stream_count] = make_output_file(stream_count);

	while (!owes_answer)
		wait_for(&(struct pollfd){ -1, 0, 0 }, 1);
	start_command(argv + 4, &usual_mask);
	while (is_running())
		serve_once();
	for (int number = 0; number < stream_count; number++)
		drain(number);
	remove_directory(directory, ANY_FILES);
	send_frame(FRAME_EXITED, status, 0);
	return EXIT_SUCCESS;
}
