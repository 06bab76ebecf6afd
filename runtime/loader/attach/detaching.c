/*
 * Closing a probe waits for several RCU grace periods, and an exit closes one probe at a time.
 * Threads that close them side by side share all of those waits but the one under the kernel's lock.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "loader/attach/detaching.h"
#include "loader/loader.h"
#include "runner/descriptors.h"

#define MOST_THREADS 8
#define STACK_SIZE (256 << 10)

/* Recursive, since a thread may die() while it holds it. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int *attached;
static u32 attached_count;

struct batch {
	const int *descriptors;
	u32 count, closed;
};

int detach_at_exit(int descriptor)
{
	pthread_mutex_lock(&lock);
	descriptor = add_descriptor(&attached, &attached_count, descriptor);
	pthread_mutex_unlock(&lock);
	return descriptor;
}

static void *close_the_rest(void *data)
{
	struct batch *batch = data;

	for (u32 next; (next = __atomic_fetch_add(&batch->closed, 1, __ATOMIC_RELAXED)) < batch->count;)
		close(batch->descriptors[batch->count - 1 - next]);
	return NULL;
}

/* Closes those from `first` on, the last of them first. */
static void close_from(u32 first)
{
	struct batch batch = { attached + first, attached_count - first, 0 };
	u32 helpers = sp_loader.closes_in_parallel && batch.count ? batch.count - 1 : 0, started = 0;
	pthread_t threads[MOST_THREADS];
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	while (started < helpers && started < MOST_THREADS &&
	       !pthread_create(&threads[started], &attributes, close_the_rest, &batch))
		started++;
	close_the_rest(&batch);
	while (started)
		pthread_join(threads[--started], NULL);
	attached_count = first;
}

static int by_number(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

void detach_early(int *descriptors, u32 count)
{
	u32 kept = 0;

	if (!count)
		return;
	qsort(descriptors, count, sizeof(*descriptors), by_number);
	pthread_mutex_lock(&lock);
	for (u32 i = 0; i < attached_count; i++) {
		int each = attached[i];

		if (!bsearch(&each, descriptors, count, sizeof(*descriptors), by_number)) {
			attached[i] = attached[kept];
			attached[kept++] = each;
		}
	}
	close_from(kept);
	pthread_mutex_unlock(&lock);
}

/* As a destructor it follows all that atexit() was given, so the output is complete by then. */
__attribute__((__destructor__)) void detach_now(void)
{
	pthread_mutex_lock(&lock);
	close_from(0);
	pthread_mutex_unlock(&lock);
}
