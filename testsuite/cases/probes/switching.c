/* Reads, switches and unwinds its stacks while probed calls are in progress. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static ucontext_t scheduler, fibers[2];
static volatile int seen;
static jmp_buf top;
static sem_t is_waiting;

KEPT int p_step(int n)
{
	swapcontext(&fibers[n / 100], &scheduler);
	return n + 1;
}

KEPT int p_yield(int n)
{
	return swapcontext(&fibers[n / 100], &scheduler);
}

static void run_fiber(int id)
{
	int sum = p_step(100 * id);

	sum += p_yield(100 * id + 1);
	printf("fiber %d: %d\n", id, sum);
}

static void *resume_last_fiber(void *nothing)
{
	swapcontext(&scheduler, &fibers[1]);
	return nothing;
}

static void switch_fibers(void)
{
	pthread_t thread;

	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], (void (*)(void))run_fiber, 1, i);
	}
	for (int turn = 0; turn < 5; turn++)
		swapcontext(&scheduler, &fibers[turn % 2]);
	pthread_create(&thread, NULL, resume_last_fiber, NULL);
	pthread_join(thread, NULL);
}

KEPT int p_handle(int n)
{
	return seen = n;
}

static void on_signal(int number)
{
	seen = p_handle(3) + 1;
}

KEPT int p_interrupted(int n)
{
	raise(SIGUSR1);
	return seen + n;
}

KEPT int p_depth(int n)
{
	void *frames[32];

	return backtrace(frames, n) > 2;
}

KEPT int p_wait(int n)
{
	sem_post(&is_waiting);
	return pause() + n;
}

static void clean_up(void *nothing)
{
	puts("cleaned up");
}

static void *work(void *nothing)
{
	pthread_cleanup_push(clean_up, NULL);
	p_wait(0);
	pthread_cleanup_pop(0);
	return nothing;
}

KEPT int down(int n, int jumps)
{
	if (!n && jumps)
		longjmp(top, 1);
	seen = n ? down(n - 1, jumps) : 0;
	return n;
}

int main(void)
{
	char room[1 << 16];
	stack_t stack = { .ss_sp = room, .ss_size = sizeof(room) };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	pthread_t thread;

	switch_fibers();
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	printf("after a signal: %d\n", p_interrupted(10));
	printf("has its callers: %d\n", p_depth(32));

	sem_init(&is_waiting, 0, 0);
	pthread_create(&thread, NULL, work, NULL);
	sem_wait(&is_waiting);
	pthread_cancel(thread);
	pthread_join(thread, NULL);

	if (!setjmp(top))
		down(100, 1);
	printf("down from %d\n", down(5000, 0));
	return 0;
}
