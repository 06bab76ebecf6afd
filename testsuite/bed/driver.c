/*
 * Runs a workload in the same way in a guest and under the oracle, and prints its status.
 * Usage: driver ROOT PORT alone|client|server NAME=VALUE... PROGRAM ARGUMENT...
 *
 * For a client or a server, this is the other end, on the loopback interface. It acts only while
 * the program sleeps, so that the program's event loop always takes the same turns.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)

static struct sockaddr_in address;
static pid_t program;

/* qemu-user has no clone3, so the C library must fall back on clone in a guest too. */
static void do_without_clone3(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static pid_t start(const char *root, char **words)
{
	pid_t child = fork();

	CHECK(child);
	if (child)
		return child;
	CHECK(chroot(root));
	CHECK(chdir("/bed"));
	CHECK(personality(ADDR_NO_RANDOMIZE));
	do_without_clone3();
	/* A background job ignores some, and Python looks at each. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	close(0);
	CHECK(open("/dev/null", O_RDONLY));
	dup2(1, 2);
	closefrom(3);
	clearenv();
	for (; strchr(*words, '='); words++)
		putenv(*words);
	execv(*words, words);
	err(1, "%s", *words);
}

static char state_of_program(void)
{
	char path[32], state = 'Z';
	FILE *file;

	sprintf(path, "/proc/%d/stat", program);
	file = fopen(path, "r");
	if (!file || fscanf(file, "%*d (%*[^)]) %c", &state) != 1)
		err(1, "%s", path);
	fclose(file);
	return state;
}

static int finish(void)
{
	int status;

	CHECK(waitpid(program, &status, 0));
	printf("%s %d\n", WIFEXITED(status) ? "status" : "signal",
	       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
	return 0;
}

static void await_sleep(void)
{
	for (char state; (state = state_of_program()) != 'S'; usleep(20000))
		if (state == 'Z')
			exit(finish());
}

static void print_what_comes(int connection)
{
	char text[4096];

	for (ssize_t size; (size = recv(connection, text, sizeof(text), MSG_DONTWAIT)) > 0;)
		fwrite(text, 1, size, stdout);
}

static void say(int connection, const char *text)
{
	await_sleep();
	CHECK(send(connection, text, strlen(text), MSG_NOSIGNAL));
}

static void answer(int listener, const char *response)
{
	int connection;

	await_sleep();
	CHECK(connection = accept(listener, NULL, NULL));
	say(connection, response);
}

static void ask(const char *request)
{
	int connection = socket(AF_INET, SOCK_STREAM, 0);

	await_sleep();
	CHECK(connect(connection, (struct sockaddr *)&address, sizeof(address)));
	say(connection, request);
	CHECK(recv(connection, &(char){ 0 }, 1, MSG_PEEK));
	await_sleep();
	print_what_comes(connection);
}

static int listen_here(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	CHECK(bind(listener, (struct sockaddr *)&address, sizeof(address)));
	CHECK(listen(listener, 1));
	return listener;
}

int main(int count, char **words)
{
	int listener = -1;

	if (count < 5)
		errx(2, "too few arguments");
	address.sin_family = AF_INET;
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = htons(atoi(words[2]));
	if (!strcmp(words[3], "client"))
		listener = listen_here();
	program = start(words[1], words + 4);
	if (listener >= 0) {
		answer(listener, "HTTP/1.1 302 Found\r\nLocation: /moved\r\nSet-Cookie: seen=1\r\n"
				 "Content-Length: 0\r\nConnection: close\r\n\r\n");
		answer(listener, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
				 "6\r\nhello \r\n6\r\nworld\n\r\n0\r\n\r\n");
	} else if (!strcmp(words[3], "server")) {
		ask("GET /query.sql HTTP/1.0\r\nRange: bytes=0-99\r\n\r\n");
		ask("GET /hello/world HTTP/1.0\r\n\r\n");
		ask("GET /absent HTTP/1.0\r\n\r\n");
		kill(program, SIGQUIT);
	}
	return finish();
}
