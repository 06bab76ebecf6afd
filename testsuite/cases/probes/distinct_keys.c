/* Calls getpgid() once with each of COUNT numbers, from two threads. Usage: distinct_keys COUNT */
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST 1000000

static long count;

__attribute__((noipa)) static long add_key(long key)
{
	return syscall(SYS_getpgid, key) < 0;
}

static void *call_every_other(void *start)
{
	for (long i = (long)start; i < count; i += 2)
		add_key(FIRST + i);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t other;

	count = atol(argv[argc - 1]);
	pthread_create(&other, NULL, call_every_other, (void *)1);
	call_every_other(NULL);
	return pthread_join(other, NULL);
}
