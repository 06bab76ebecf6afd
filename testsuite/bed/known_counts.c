/* Calls whose number is plain from the source, to test the oracle on. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noipa))

static jmp_buf way_out;
static volatile int laps;
static void (*volatile pointer)(int);

FUNCTION int leaf(int number) { return number + 1; }
FUNCTION int tail(int number) { return leaf(number); }
FUNCTION int tail_of_tail(int number) { return tail(number); }
FUNCTION long into_libc(const char *text) { return strtol(text, NULL, 10); }
FUNCTION void loop(volatile int *left) { while (--*left); }
FUNCTION void recurse(int depth) { if (depth) recurse(depth - 1); laps++; }
FUNCTION void again(int more) { if (more) pointer(more - 1); }
FUNCTION void jump(void) { longjmp(way_out, 1); }
FUNCTION void abandoned(void) { jump(); laps++; }
FUNCTION void catch(void) { if (!setjmp(way_out)) abandoned(); }
FUNCTION void handler(int number) { laps += number; }
FUNCTION void leave(void) { exit(0); }

int main(void)
{
	for (int i = 0; i < 3; i++)
		tail_of_tail(i);
	leaf(into_libc("7"));
	loop(&(int){ 100 });
	recurse(99);
	pointer = again;
	again(4);
	catch();
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	leave();
}
