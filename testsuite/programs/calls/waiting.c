/* Sleeps in two places, and works in a third. */
#include <unistd.h>

#define KEPT __attribute__((noipa))

KEPT int long_nap(void) { return usleep(300000) + 1; }

KEPT void short_naps(void)
{
	for (int i = 0; i < 5; i++)
		usleep(10000);
}

KEPT void work(void)
{
	for (volatile int i = 0; i < 5000000; i++)
		;
}

int main(void)
{
	long_nap();
	work();
	short_naps();
	return 0;
}
