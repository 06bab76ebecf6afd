/* Calls that end in other code than their function's own. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

struct node {
	int (*visit)(struct node *node, int depth);
	struct node *inner;
};

static jmp_buf rescue;
static int (*volatile hook)(int);

KEPT static int twice(int n)
{
	return 2 * n;
}

KEPT static int leap(int n)
{
	longjmp(rescue, n);
}

KEPT int t_pointer(int n)
{
	return hook(n);
}

KEPT int t_either(int n)
{
	return n < 0 ? n : hook(n);
}

KEPT int t_outer(int n)
{
	return t_either(n + 1);
}

KEPT int t_guard(int n)
{
	return n < 0 ? n : t_pointer(n + 1);
}

KEPT long t_library(const char *text, int n)
{
	return strtol(text, NULL, n);
}

KEPT int t_odd(int n);

KEPT int t_even(int n)
{
	return n ? t_odd(n - 1) : 1;
}

KEPT int t_odd(int n)
{
	return n ? t_even(n - 1) : 0;
}

KEPT int t_wrapper(struct node *node, int n)
{
	return node->inner->visit(node->inner, n + 1);
}

KEPT static int core(struct node *node, int n)
{
	return 100 + n;
}

KEPT int t_fork(int n)
{
	return fork();
}

/* After longjmp, it goes on at the return address of the call that was abandoned. */
KEPT static void attempt(int n)
{
	if (!setjmp(rescue))
		t_pointer(n);
	asm volatile("" ::: "memory");
}

int main(int count, char **words)
{
	struct node last = { core }, middle = { t_wrapper, &last }, first = { t_wrapper, &middle };

	if (count > 1 && words[1][0] == 'f') {
		if (t_fork(7))
			wait(NULL);
		return 0;
	}
	if (count > 1) {
		t_even(3);
		t_wrapper(&first, 0);
		return 0;
	}
	hook = twice;
	t_pointer(1);
	t_either(-2);
	t_outer(3);
	t_guard(9);
	t_library("77", 8);
	for (int n = 5; n < 9; n++) {
		hook = n % 2 ? leap : twice;
		attempt(n);
	}
	return 0;
}
