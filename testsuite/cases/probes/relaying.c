/* A library's function that ends in another file. */
#include <stdlib.h>

long relay(const char *text)
{
	return strtol(text, NULL, 10);
}
