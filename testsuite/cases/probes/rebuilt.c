/*
 * With -DREBUILT, the offset at which second() used to start is inside a constant of first().
 * With -DLIBRARY it has no main(), and with -DCLIENT nothing else.
 * Usage: rebuilt NUMBER. With 0 it takes its numbers from standard input.
 */
#include <stdio.h>
#include <stdlib.h>

long first(long n), second(long n);

#ifndef CLIENT
__attribute__((noipa)) long first(long n)
{
#ifdef REBUILT
	n = (n * 0x11223344 + 0x01020304) % 0x7654321;
#endif
	return n;
}

__attribute__((noipa)) long second(long n)
{
	return n + 1;
}
#endif

#ifndef LIBRARY
int main(int argc, char **argv)
{
	long n = atol(argv[1]);
	int is_server = !n;

	while (!is_server || scanf("%ld", &n) == 1) {
		printf("%ld\n", first(n) + second(n));
		fflush(stdout);
		if (!is_server)
			break;
	}
	return 0;
}
#endif
