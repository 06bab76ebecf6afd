/* Values that are neither in an integer register nor at a fixed address. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define PROBED __attribute__((noipa))

struct pair { int low, high; };
struct wide { long first, second, third, fourth; };
struct point { float x, y; };

__thread int tickets = 5;
volatile long sink;

int shelve(int count);

PROBED double scale(float ratio, int count, double offset) { return ratio * count + offset; }
PROBED struct pair make_pair(int n) { return (struct pair){ n, -n }; }
PROBED struct wide make_wide(long n) { return (struct wide){ n, n + 1, n + 2, n + 3 }; }
PROBED struct point make_point(void) { return (struct point){ 0.5f, -2.0f }; }
PROBED void checkpoint(void) { sink++; }

PROBED long forget(long ticket, int depth)
{
	sink = ticket;
	if (depth)
		forget(7 * depth, depth - 1);
	checkpoint();
	sink = 3; /* Here no register has `ticket`. */
	return sink;
}

static void *work(void *nothing)
{
	tickets += 10;
	shelve(1);
	close(-1);
	checkpoint();
	return nothing;
}

int main(void)
{
	pthread_t thread;

	sink = scale(1.5f, 3, 0.25) + make_pair(7).high + make_wide(40).fourth + make_point().y;
	shelve(20);
	open("/absent", O_RDONLY);
	checkpoint();
	pthread_create(&thread, 0, work, 0);
	pthread_join(thread, 0);
	forget(99, 2);
	return 0;
}
