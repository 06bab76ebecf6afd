#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "runner/backend.h"
#include "runner/main_thread_calls.h"
#include "runner/input.h"

struct chunk {
	char bytes[SP_INPUT_SIZE];
	ssize_t count;
};

static struct termios usual_mode;

static void restore_terminal(void)
{
	tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
}

static void take_terminal(void)
{
	struct termios mode;

	if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &usual_mode))
		return;
	mode = usual_mode;
	mode.c_lflag &= ~(ICANON | ECHO);
	mode.c_cc[VMIN] = 1;
	mode.c_cc[VTIME] = 0;
	atexit(restore_terminal);
	tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

static void deliver(void *data)
{
	struct chunk *chunk = data;

	backend_input(chunk->bytes, chunk->count);
}

static void *read_input(sp_unused void *nothing)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	struct chunk chunk;

	while ((chunk.count = read(STDIN_FILENO, chunk.bytes, sizeof(chunk.bytes)))) {
		if (chunk.count > 0)
			call_on_main_thread(deliver, &chunk);
		else if (errno == EAGAIN)
			poll(&input, 1, -1);
		else if (errno != EINTR)
			break;
	}
	return NULL;
}

void start_input(void)
{
	take_terminal();
	start_thread(read_input, NULL);
}
