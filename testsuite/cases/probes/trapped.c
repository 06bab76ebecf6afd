/*
 * Scenes that put the traps of 32-bit ARM code at risk. Each says "survived", or fails.
 * One that must outlive a run makes /tmp/waiting, and goes on when /tmp/go appears.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define expect(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

static sigjmp_buf way_out;
static volatile unsigned long seen_counter, slots_start, slots_end;

FUNCTION int probed(int number) { return 3 * number + 1; }
FUNCTION int load(const int *pointer) { return *pointer; }
FUNCTION long leaves(const char *text) { return strtol(text, NULL, 10); }
FUNCTION void jumps_away(void) { siglongjmp(way_out, 1); }
void (*volatile way_away)(void) = jumps_away;
FUNCTION void gives_up(void) { way_away(); }

/* It stores a constant that lies just where its call would return to. */
void constant_after_call(unsigned *to);
asm(".syntax unified; .p2align 2; .type constant_after_call, %function\n"
#ifdef __thumb__
    ".thumb_func\n"
#endif
    "constant_after_call: ldr r1, 1f; str r1, [r0]; bl gives_up; 1: .word 0xe1a01234\n"
    ".size constant_after_call, . - constant_after_call");

static void call(int times)
{
	for (int i = 0; i < times; i++)
		expect(probed(i) == 3 * i + 1);
}

static void wait_to_go(void)
{
	close(creat("/tmp/waiting", 0600));
	while (access("/tmp/go", F_OK))
		usleep(10000);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };

	sigaction(number, &action, NULL);
}

static void tick_every(long microseconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, microseconds }, { 0, microseconds } }, NULL);
}

static void note_and_leave(int number, siginfo_t *details, void *context)
{
	seen_counter = ((ucontext_t *)context)->uc_mcontext.arm_pc;
	siglongjmp(way_out, number);
}

static void faults(void)
{
	sigset_t all, usual;

	handle(SIGSEGV, note_and_leave);
	handle(SIGILL, note_and_leave);
	if (!sigsetjmp(way_out, 1))
		load(NULL);
	expect(seen_counter == ((unsigned long)load & ~1));
	/* The first is the compiler's trap, and the second looks like one of stapy's. */
	if (!sigsetjmp(way_out, 1))
		__builtin_trap();
	if (!sigsetjmp(way_out, 1)) {
#ifdef __thumb__
		asm volatile(".inst.n 0xde41");
#else
		asm volatile(".inst 0xe7f541f0");
#endif
		expect(!"a signal");
	}
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	call(3);
	sigprocmask(SIG_SETMASK, &usual, &all);
	expect(sigismember(&all, SIGILL));
}

static void make_text_writable(void)
{
	call(3);
	expect(!mprotect((void *)((unsigned long)probed & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
	call(2);
	wait_to_go();
	call(3);
}

static void wait_in_slot(int number, siginfo_t *details, void *context)
{
	unsigned long counter = ((ucontext_t *)context)->uc_mcontext.arm_pc;

	if (counter >= slots_start && counter < slots_end) {
		tick_every(0);
		wait_to_go();
		seen_counter = counter;
	}
}

static void stay_in_slot(void)
{
	char line[256];
	FILE *maps;

	call(1);
	maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "stapy-slots"))
			sscanf(line, "%lx-%lx", &slots_start, &slots_end);
	expect(slots_start);
	handle(SIGALRM, wait_in_slot);
	tick_every(3000);
	while (!seen_counter)
		call(100);
}

static void have_no_room(void)
{
	setrlimit(RLIMIT_AS, &(struct rlimit){ 1, 1 });
	call(3);
}

static void keep_constant(void)
{
	static unsigned constant;

	for (volatile int i = 0; i < 2; i++) {
		if (!sigsetjmp(way_out, 0))
			constant_after_call(&constant);
		expect(constant == 0xe1a01234);
	}
}

static void call_in_handler(int number, siginfo_t *details, void *context)
{
	call(2);
}

static void *work(void *blocks_all)
{
	sigset_t all;

	sigfillset(&all);
	if (blocks_all)
		pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;) {
		call(50);
		expect(leaves("42") == 42);
	}
}

static void churn(const char *self)
{
	pthread_t thread;
	int status;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setpriority(PRIO_PROCESS, 0, 5);
	handle(SIGALRM, call_in_handler);
	tick_every(20000);
	pthread_create(&thread, NULL, work, NULL);
	pthread_create(&thread, NULL, work, "blocks all");
	close(creat("/tmp/waiting", 0600));
	for (int round = 0; access("/tmp/go", F_OK); round++) {
		if (!fork()) {
			call(20);
			/* A grandchild outlives its parent. */
			if (!fork() && round % 4 == 0)
				execl(self, self, "quietly", NULL);
			call(20);
			_exit(0);
		}
		for (int i = 0; i < 2; i++)
			expect(wait(&status) > 0 && !status);
		dlclose(dlopen("libm.so.6", RTLD_NOW) ?: dlopen(NULL, RTLD_NOW));
	}
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];

	if (!strcmp(scene, "quietly"))
		return call(5), 0;
	if (!strcmp(scene, "faults"))
		faults();
	else if (!strcmp(scene, "writable"))
		make_text_writable();
	else if (!strcmp(scene, "slot"))
		stay_in_slot();
	else if (!strcmp(scene, "cramped"))
		have_no_room();
	else if (!strcmp(scene, "constant"))
		keep_constant();
	else if (!strcmp(scene, "churn"))
		churn(argv[0]);
	else if (!strcmp(scene, "pause"))
		call(3), wait_to_go(), call(4);
	write(1, "survived\n", 9);
	_exit(0);
}
