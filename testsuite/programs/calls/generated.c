/* Spins in x86_64 code that it has generated, and names that code as a JIT compiler does for perf. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* push %rbp; mov %rsp, %rbp; 1: dec %edi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\xff\xcf\x75\xfc\x5d\xc3";

__attribute__((noipa)) void enter(void (*code)(int))
{
	for (int i = 0; i < 20 || clock() < CLOCKS_PER_SEC / 2; i++)
		code(5000000);
}

int main(void)
{
	void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[40];
	FILE *names;

	sprintf(path, "/tmp/perf-%d.map", getpid());
	names = fopen(path, "w");
	fprintf(names, "%lx %zx made_at_run_time\n", (unsigned long)code, sizeof(loop));
	fclose(names);
	enter(memcpy(code, loop, sizeof(loop)));
	return 0;
}
