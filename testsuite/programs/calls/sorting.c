/* Spends a second in the C library, and in a function that the library calls back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char words[500][24];

static int compare(const void *left, const void *right)
{
	return strcmp(left, right);
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC) {
		for (int i = 0; i < 500; i++)
			snprintf(words[i], sizeof(*words), "%d %g", rand(), i * 0.37);
		qsort(words, 500, sizeof(*words), compare);
	}
	return 0;
}
