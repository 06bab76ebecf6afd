/* Opens a file for writing as truncate(1) does, without waiting for a lease to be broken. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int file = open(argv[1], O_WRONLY | O_NONBLOCK);

	puts(file >= 0 ? "opened" : errno == EWOULDBLOCK ? "would block" : "failed");
	return 0;
}
