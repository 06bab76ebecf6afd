#include <errno.h>
#include <pthread.h>
#include <stddef.h>

#include "runner/main_thread_calls.h"
#include "runner/report.h"
#include "runner/signals.h"

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t done = PTHREAD_COND_INITIALIZER;
static void (*pending)(void *data);
static void *pending_data;

void start_thread(void *(*run)(void *data), void *data)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, run, data);
	if (errno)
		die("cannot start a thread: %m; end some processes and try again");
	pthread_detach(thread);
}

void call_on_main_thread(void (*function)(void *data), void *data)
{
	pthread_mutex_lock(&turn);
	pthread_mutex_lock(&lock);
	pending = function;
	pending_data = data;
	wake_main_thread();
	while (pending)
		pthread_cond_wait(&done, &lock);
	pthread_mutex_unlock(&lock);
	pthread_mutex_unlock(&turn);
}

void run_pending_call(void)
{
	pthread_mutex_lock(&lock);
	if (pending) {
		pending(pending_data);
		pending = NULL;
		pthread_cond_signal(&done);
	}
	pthread_mutex_unlock(&lock);
}
