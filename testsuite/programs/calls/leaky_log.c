/* For LD_PRELOAD: it notes each connection in two blocks, and frees only one. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void *volatile note;

__attribute__((noipa)) void remember_peer(void)
{
	free(note = malloc(9000));
	note = malloc(4000);
}

int accept4(int listener, void *peer, void *length, int flags)
{
	int connection = syscall(SYS_accept4, listener, peer, length, flags);

	if (connection >= 0)
		remember_peer();
	return connection;
}
