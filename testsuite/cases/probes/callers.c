/* Has its functions called from unusual places, as argv[1] chooses. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

typedef int comparison(const void *left, const void *right);

static volatile int sink;

KEPT int compare(const void *left, const void *right)
{
	return strcmp(left, right);
}

/* Calls its third argument. */
static int (*generate(void))(const char *, const char *, comparison *)
{
#if defined(__x86_64__)
	static const unsigned char code[] = { 0x50, 0xff, 0xd2, 0x59, 0xc3 };
#elif defined(__aarch64__)
	static const unsigned code[] = { 0xa9bf7bfd, 0xd63f0040, 0xa8c17bfd, 0xd65f03c0 };
#else
	static const unsigned code[] = { 0xe92d4010, 0xe12fff32, 0xe8bd8010 };
#endif
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	return (void *)page;
}

KEPT int dive(int depth, int exits)
{
	if (!depth && exits)
		_exit(0);
	sink = depth ? dive(depth - 1, exits) : 0;
	return depth;
}

int main(int count, char **words)
{
	char letters[2][2] = { "b", "a" };

	if (!strcmp(words[1], "library"))
		qsort(letters, 2, 2, compare);
	for (int i = 0; i < 3 && !strcmp(words[1], "generated"); i++)
		sink = generate()("a", "b", compare);
	if (!strcmp(words[1], "exits")) {
		for (int i = 0; i < 4; i++)
			sink = fork() ? wait(NULL) : dive(3000, 1);
		dive(5, 0);
	}
	return 0;
}
