/*
 * A perf event is a descriptor, and so goes with the process. Only a kernel without perf events
 * is asked through tracefs, where what is made must be removed again.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "stapyrun/check_probes.h"
#include "stapyrun/check_traps.h"

/* Only ever called through a pointer, so no kernel has inlined it. */
#define PROBED_FUNCTION "proc_self_get_link"
#define RETURN_BIT 1
#define TICK_US 1000
#define PATIENCE_SECONDS 5
#define PATH_SIZE 160

const char *text_of(const char *path_format, ...)
{
	static char text[512];
	char path[PATH_SIZE];
	va_list arguments;
	ssize_t size;
	int file;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	size = file < 0 ? 0 : read(file, text, sizeof(text) - 1);
	if (size > 0 && text[size - 1] == '\n')
		size--;
	text[size > 0 ? size : 0] = '\0';
	if (file >= 0)
		close(file);
	return text;
}

static long fail(int error)
{
	errno = error;
	return -1;
}

static bool has_perf_events(void)
{
	return syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0) >= 0 || errno != ENOSYS;
}

static int open_event(struct perf_event_attr attributes, pid_t process)
{
	attributes.size = sizeof(attributes);
	return syscall(SYS_perf_event_open, &attributes, process, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static int open_probe(const char *kind, bool on_return, const char *name, long offset, pid_t process)
{
	int type = atoi(text_of("/sys/bus/event_source/devices/%s/type", kind));

	if (!type)
		return fail(ENODEV);
	return open_event((struct perf_event_attr){
		.type = type,
		.config = on_return * RETURN_BIT,
		.config1 = (uintptr_t)name,
		.config2 = offset,
	}, process);
}

static long count_hits(int event, void (*cause)(void))
{
	uint64_t count;

	if (event < 0)
		return -1;
	cause();
	return read(event, &count, sizeof(count)) < 0 ? -1 : (long)count;
}

static bool append(const char *directory, const char *name, const char *text)
{
	char path[2 * PATH_SIZE];
	int file, error;
	bool is_written;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (file < 0)
		return false;
	is_written = write(file, text, strlen(text)) > 0;
	error = errno;
	close(file);
	errno = error;
	return is_written;
}

/* In an instance of our own, so that nobody else's trace is disturbed. */
static long trace_hits(const char *event, void (*cause)(void))
{
	char instance[PATH_SIZE], control[PATH_SIZE], process[16];
	long hits = -1;
	int error;

	snprintf(instance, sizeof(instance), TRACEFS "/instances/stapy_check_%d", getpid());
	snprintf(control, sizeof(control), "events/%s/enable", event);
	snprintf(process, sizeof(process), "%d", getpid());
	if (mkdir(instance, 0700))
		return fail(errno == ENOENT ? ENODEV : errno);
	append(instance, "set_event_pid", process);
	if (append(instance, control, "1")) {
		cause();
		append(instance, control, "0");
		hits = *text_of("%s/trace_pipe", instance) != '\0';
	}
	error = errno;
	rmdir(instance);
	errno = error;
	return hits;
}

static void follow_link(void)
{
	char process[16];

	if (readlink("/proc/self", process, sizeof(process)) < 0)
		return;
}

static long fire_in_function(const char *name, bool on_return, void (*cause)(void))
{
	char event[32], line[96];
	long hits;
	int error;

	if (has_perf_events())
		return count_hits(open_probe("kprobe", on_return, name, 0, 0), cause);
	snprintf(event, sizeof(event), "stapy/check_%d", getpid());
	snprintf(line, sizeof(line), "%c:%s %s\n", on_return ? 'r' : 'p', event, name);
	if (access(TRACEFS "/kprobe_events", F_OK))
		return fail(ENODEV);
	if (!append(TRACEFS, "kprobe_events", line))
		return -1;
	hits = trace_hits(event, cause);
	error = errno;
	snprintf(line, sizeof(line), "-:%s\n", event);
	append(TRACEFS, "kprobe_events", line);
	errno = error;
	return hits;
}

long fire_kprobe(void)
{
	return fire_in_function(PROBED_FUNCTION, false, follow_link);
}

long fire_kretprobe(void)
{
	return fire_in_function(PROBED_FUNCTION, true, follow_link);
}

static long fire_event(const char *event, void (*cause)(void))
{
	int id = atoi(text_of(TRACEFS "/events/%s/id", event));

	if (!has_perf_events())
		return trace_hits(event, cause);
	if (!id)
		return fail(ENODEV);
	return count_hits(open_event((struct perf_event_attr){
		.type = PERF_TYPE_TRACEPOINT,
		.config = id,
	}, 0), cause);
}

static void send_signal(void)
{
	kill(getpid(), SIGWINCH);
}

long fire_tracepoint(void)
{
	return fire_event("signal/signal_generate", send_signal);
}

long fire_system_call(void)
{
	return fire_event("raw_syscalls/sys_enter", send_signal);
}

/* The kernel takes a nop on every processor, but no Thumb code. */
extern const char probed_instruction[];

#ifdef __arm__
__attribute__((target("arm")))
#endif
static __attribute__((noinline)) void pass_instruction(void)
{
	asm volatile(".globl probed_instruction\nprobed_instruction: nop");
}

static int find_offset(struct dl_phdr_info *program, __attribute__((unused)) size_t size, void *found)
{
	uintptr_t address = (uintptr_t)probed_instruction - program->dlpi_addr;

	for (const ElfW(Phdr) *each = program->dlpi_phdr;
	     each < program->dlpi_phdr + program->dlpi_phnum; each++)
		if (each->p_type == PT_LOAD && address - each->p_vaddr < each->p_filesz)
			*(long *)found = address - each->p_vaddr + each->p_offset;
	return 1;
}

long fire_uprobe(void)
{
	long offset = 0;

	dl_iterate_phdr(find_offset, &offset);
	return count_hits(open_probe("uprobe", false, "/proc/self/exe", offset, 0), pass_instruction);
}

#ifdef __arm__
static int raised;

static void raise_each_trap(void)
{
	raised = run_into_traps();
}

/* A module catches them with a kprobe on this function. */
long fire_traps(void)
{
	long hits = fire_in_function("force_sig_fault", false, raise_each_trap);

	return hits > 0 && raised < TRAP_FORMS ? 0 : hits;
}

#define WIDE_BASE 0x400000

static const struct wide_program {
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	uint32_t code[4];
} wide_program = {
	.file = {
		.e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_EXEC,
		.e_machine = EM_AARCH64,
		.e_version = EV_CURRENT,
		.e_entry = WIDE_BASE + offsetof(struct wide_program, code),
		.e_phoff = offsetof(struct wide_program, segment),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
	},
	.segment = {
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_X,
		.p_vaddr = WIDE_BASE,
		.p_filesz = sizeof(struct wide_program),
		.p_memsz = sizeof(struct wide_program),
	},
	/* nop; mov x0, #0; mov x8, #93; svc #0: that is, exit(0) */
	.code = { 0xd503201f, 0xd2800000, 0xd2800ba8, 0xd4000001 },
};

static int gate[2];

static void run_wide_program(void)
{
	close(gate[1]);
	wait(NULL);
}

long fire_wide_uprobe(void)
{
	int file = syscall(SYS_memfd_create, "stapy-check", 0);
	char path[32], nothing;
	pid_t child;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	if (file < 0 || write(file, &wide_program, sizeof(wide_program)) < 0 || pipe(gate) ||
	    (child = fork()) < 0)
		return -1;
	if (!child) {
		close(gate[1]);
		if (!read(gate[0], &nothing, 1))
			execl(path, path, NULL);
		_exit(EXIT_FAILURE);
	}
	return count_hits(open_probe("uprobe", false, path, offsetof(struct wide_program, code), child),
			  run_wide_program);
}
#endif

/* This one is an hrtimer, as a module's are. The caller has blocked every signal. */
long fire_timer(void)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	if (setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = TICK_US }, NULL))
		return fail(errno == ENOSYS ? ENODEV : errno);
	return sigtimedwait(&alarm, NULL, &(struct timespec){ .tv_sec = PATIENCE_SECONDS }) == SIGALRM;
}

long fire_profiler(void)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	volatile struct perf_event_mmap_page *ring;
	int event = open_event((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = TICK_US * 1000,
	}, 0);

	if (event < 0)
		return fail(errno == ENOSYS ? ENODEV : errno);
	ring = mmap(NULL, 2 * sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	if (ring == MAP_FAILED)
		return -1;
	while (!ring->data_head && time(NULL) < deadline)
		;
	return ring->data_head != 0;
}
