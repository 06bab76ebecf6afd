/* With -DNEW, constants lie where the call of relay() returns to in the other build. */
#include <stdio.h>

#define TWICE(x) x x

long relay(const char *text);

int main(void)
{
	volatile unsigned long long sum = 1;

#ifdef NEW
	TWICE(TWICE(TWICE(sum = sum * 0x1122334455667789 + 0x0102030405060708;)))
#endif
	sum += relay("42");
	printf("%llx\n", sum);
	return 0;
}
