// Runs a wide range of instructions between start() and stop(), in the same way each time.
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <ucontext.h>

#define FUNCTION extern "C" __attribute__((noipa))

alignas(4096) static char stack[1 << 16], text[4096];
static ucontext_t outside, inside;
static jmp_buf way_out;
static int length;

#define say(...) (length += snprintf(text + length, sizeof(text) - length, __VA_ARGS__))

FUNCTION void start() {}
FUNCTION void stop() {}
FUNCTION int twice(int number) { return 2 * number; }

// Each way of reading pc that a compiler seldom chooses. It returns a sum of what they give.
extern "C" int rarities(int number);
asm(R"(
	.syntax unified
	.p2align 2
	.type rarities, %function
)"
#ifdef __thumb__
    ".thumb_func\n"
#endif
    R"(
rarities:
	push {r4, r5, r6, lr}
	mov r4, r0
	ldrb r1, 2f
	ldrsb r2, 2f
	ldrh r3, 2f
	ldrsh r5, 2f
	add r4, r1
	add r4, r2
	add r4, r3
	add r4, r5
	ldrd r2, r3, 2f
	eor r4, r2
	add r4, r3
	vldr d0, 2f
	vldr s3, 2f
	vmov r1, r2, s2, s3
	add r4, r2
	vmov r1, r2, d0
	add r4, r2
	adr r1, 2f
	ldr r1, [r1]
	add r4, r1
	mov r0, pc
	mov r1, #0
	add r1, pc
	sub r1, r0
	add r4, r1
	mov r0, #0
	add r0, pc
	mov r8, r8
	cmp r4, #0
	ittee lt
	addlt r4, #1
	ldrlt r1, 2f
	ldrge r1, 3f
	addge r4, #2
	add r4, r1
	ldr lr, 3f
	mov r0, r4
	blx lr
	cmp r0, #0
	it ne
	blne twice
	cmp r0, #0
	it lt
	poplt {r4, r5, r6, pc}
	pop {r4, r5, r6, pc}
	.p2align 3
2:	.word 0x12348281, 0x0badcafe
3:	.word twice
	.size rarities, . - rarities
)");

FUNCTION int choose(int number)
{
	switch (number) {
	case 0: return twice(7);
	case 1: return twice(number) + 1;
	case 2: return say("two ");
	case 3: throw std::runtime_error("three");
	case 4: longjmp(way_out, 4);
	case 5: return abs(twice(-number));
	default: return -1;
	}
}

static void work()
{
	static int numbers[] = { 5, 3, 9, 1, 7 };

	start();
	say("%d %d ", rarities(5), rarities(0x70000000));
	for (volatile int i = 0; i < 7; i = i + 1) {
		try {
			if (!setjmp(way_out))
				say("%d ", choose(i));
		} catch (const std::exception &error) {
			say("%s ", error.what());
		}
	}
	qsort(numbers, 5, sizeof(int), [](const void *a, const void *b) { return *(int *)a - *(int *)b; });
	say("%d %.9f %g %lld", numbers[4], sin(twice(1)), strtod("6.02e23", NULL), 12345678901234 / twice(50));
	stop();
}

int main()
{
	// On a stack of its own, every buffer has the same alignment each time.
	getcontext(&inside);
	inside.uc_stack = { stack, 0, sizeof(stack) };
	inside.uc_link = &outside;
	makecontext(&inside, work, 0);
	swapcontext(&outside, &inside);
	puts(text);
}
