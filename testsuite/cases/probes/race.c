/* race THREADS CALLS: one or two, each on its own CPU, pass the numbers from FIRST on to getpgid(). */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST 10000000

static pthread_barrier_t start;
static long threads, calls;

static void *race(void *cpu)
{
	cpu_set_t own;

	CPU_ZERO(&own);
	CPU_SET((long)cpu, &own);
	if (sched_setaffinity(0, sizeof(own), &own))
		abort();
	pthread_barrier_wait(&start);
	for (long i = (long)cpu; i < calls; i += threads) {
		syscall(SYS_getpgid, FIRST + i);
		/* So that timers tick during the race, however the scheduler treats the runner. */
		if (i % 1000 < threads)
			usleep(2000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t other;

	calls = atol(argv[argc - 1]);
	threads = atol(argv[argc - 2]);
	pthread_barrier_init(&start, NULL, threads);
	if (threads > 1)
		pthread_create(&other, NULL, race, (void *)1);
	race(NULL);
	return threads > 1 ? pthread_join(other, NULL) : 0;
}
