#define _GNU_SOURCE
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#include "stapyrun/check_traps.h"

#ifdef __arm__

#define NOP_COUNT 64
#define ROUNDS (4 * NOP_COUNT)

void narrow_trap(void), wide_trap(void), arm_trap(void), thumb_nops(void);

/* The forms are those of module/traps/trap.h. */
asm(".pushsection .text.traps, \"ax\"; .syntax unified; .p2align 2; .arm\n"
    ".type arm_trap, %function; arm_trap: .inst 0xe7f541f0; bx lr\n"
    ".thumb\n"
    ".thumb_func; narrow_trap: .inst.n 0xde41; bx lr\n"
    ".thumb_func; wide_trap: .inst.n 0xf871; .inst.n 0; bx lr\n"
    ".thumb_func; thumb_nops: .rept 64; .inst.n 0x46c0; .endr; bx lr\n"
#ifndef __thumb__
    ".arm\n"
#endif
    ".popsection");

static sigjmp_buf after_trap;

static void leave_trap(int number, siginfo_t *details, __attribute__((unused)) void *context)
{
	siglongjmp(after_trap, details->si_code == ILL_ILLOPC ? number : -1);
}

static int raises_signal(void (*code)(void))
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, SIGILL);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigaction(SIGILL, &(struct sigaction){ .sa_sigaction = leave_trap, .sa_flags = SA_SIGINFO }, NULL);
	switch (sigsetjmp(after_trap, 1)) {
	case 0:
		code();
		return 0;
	case SIGILL:
		return 1;
	}
	return 0;
}

int run_into_traps(void)
{
	return raises_signal(narrow_trap) + raises_signal(wide_trap) + raises_signal(arm_trap);
}

/* Returns how many signals it raised. */
static long run_on_each(const cpu_set_t *allowed)
{
	long signals = 0;
	cpu_set_t only;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		if (CPU_ISSET(cpu, allowed) && !sched_setaffinity(0, sizeof(only), &only))
			signals += raises_signal(thumb_nops);
	}
	return signals;
}

long count_stale_fetches(trap_mover *move_trap, int *processors)
{
	unsigned long start = (unsigned long)thumb_nops & ~1UL;
	cpu_set_t allowed;
	long stale = 0;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	*processors = CPU_COUNT(&allowed);
	for (int round = 0; round < ROUNDS; round++) {
		/* Every cache now holds the code as it is without a trap. */
		stale += run_on_each(&allowed);
		stale += move_trap(start + 2 * (round % NOP_COUNT));
		stale += run_on_each(&allowed);
		stale += labs(move_trap(0) - *processors);
	}
	return stale + run_on_each(&allowed);
}

#endif
