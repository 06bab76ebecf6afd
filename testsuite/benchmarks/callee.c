/* Calls the function that argv[1] names many times, and prints the nanoseconds that each call took. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#define CALLS 20000
#define KEPT __attribute__((noipa))

static volatile int sink;

KEPT int leaf(int number)
{
	return sink + number;
}

KEPT int other(int number)
{
	return sink - number;
}

KEPT int framed(int number)
{
	return other(number) + number;
}

KEPT int tail(int number)
{
	return other(number + 1);
}

int (*volatile pointer)(int) = other;

KEPT int indirect(int number)
{
	return pointer(number + 1);
}

static long long now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

KEPT static long long time_calls(int (*function)(int), int count)
{
	long long start = now_ns();

	for (int i = 0; i < count; i++)
		sink = function(i);
	return (now_ns() - start) / count;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	int (*function)(int) = !strcmp(name, "leaf") ? leaf : !strcmp(name, "framed") ? framed :
			       !strcmp(name, "tail") ? tail : indirect;

	/* The first call may place a probe. */
	time_calls(function, 1);
	fprintf(stderr, "ns per call: %lld\n", time_calls(function, CALLS));
	return 0;
}
