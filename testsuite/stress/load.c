/* What the stress scenarios trace. Usage: load SCENE [ARGUMENT]... */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MOST_CPUS 8

static long count;

__attribute__((noipa)) long work(long value)
{
	return value + 1;
}

__attribute__((noipa)) void look(const void *pointer)
{
}

static void on_every_cpu(void *(*function)(void *))
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	pthread_t threads[MOST_CPUS];

	for (long cpu = 0; cpu < cpus; cpu++) {
		pthread_attr_t attributes;
		cpu_set_t set;

		CPU_ZERO(&set);
		CPU_SET(cpu, &set);
		pthread_attr_init(&attributes);
		pthread_attr_setaffinity_np(&attributes, sizeof(set), &set);
		if (pthread_create(&threads[cpu], &attributes, function, NULL))
			exit(2);
	}
	for (long cpu = 0; cpu < cpus; cpu++)
		pthread_join(threads[cpu], NULL);
}

/* Nothing else in a guest calls getsid(), and it takes a number. */
static void *call(void *nothing)
{
	for (long i = 0; i < count; i++)
		syscall(SYS_getsid, i);
	return NULL;
}

static void *churn(void *nothing)
{
	for (long i = 0;; i++) {
		int null = open("/dev/null", O_WRONLY), status = 0;

		if (work(i) != i + 1 || write(null, "", 1) != 1)
			abort();
		close(null);
		syscall(SYS_getsid, i);
		if (i % 32 == 0) {
			pid_t child = fork();

			if (!child)
				_exit(work(-1));
			if (waitpid(child, &status, 0) < 0 || status)
				abort();
		}
		usleep(10000);
	}
}

/* Null, unmapped, forbidden, beyond the end of a file, and a last byte before such a page. */
static void show_pointers(void)
{
	long page = getpagesize();
	char *pages = mmap(NULL, 8 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(pages, 'a', 3 * page);
	memset(pages + 4 * page, 'a', 3 * page);
	munmap(pages + page, page);
	mprotect(pages + 2 * page, page, PROT_NONE);
	for (int i = 3; i <= 5; i += 2)
		mmap(pages + i * page, page, PROT_READ, MAP_SHARED | MAP_FIXED, memfd_create("empty", 0), 0);
	look(NULL);
	look(pages + page);
	look(pages + 2 * page);
	look(pages + 3 * page);
	look(pages + 5 * page);
	look((void *)-1L);
	look(pages + page - 1);
	look(pages + 5 * page - 1);
}

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Runs a command, and gives its status as a shell would. A delay of -1 sends no signal. */
static int run(char **command, int signal, long delay_us)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(execv(*command, command));
	if (delay_us >= 0) {
		usleep(delay_us);
		kill(child, signal);
	}
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Times a command, and then signals it at `count` moments that are spread over such a run. */
static void interrupt(int signal, char **command)
{
	long start = now_us(), duration;

	dprintf(1, "status %d\n", run(command, 0, -1));
	duration = now_us() - start;
	for (long i = 0; i < count; i++)
		dprintf(1, "status %d\n", run(command, signal, duration * i / count));
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];

	count = argc > 2 ? atol(argv[2]) : 0;
	if (!strcmp(scene, "calls"))
		on_every_cpu(call);
	else if (!strcmp(scene, "churn"))
		on_every_cpu(churn);
	else if (!strcmp(scene, "pointers"))
		show_pointers();
	else if (!strcmp(scene, "interrupt"))
		interrupt(atoi(argv[3]), argv + 4);
	else
		return 2;
	return 0;
}
