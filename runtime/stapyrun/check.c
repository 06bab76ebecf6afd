#define _GNU_SOURCE
#include <errno.h>
#include <linux/bpf.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/module/checks.h"
#include "runner/report.h"
#include "stapyrun/check.h"
#include "stapyrun/check_probes.h"

#define SECURITYFS "/sys/kernel/security"
#define LINE "%-11s %s"

struct trial {
	const char *name;
	long (*fire)(void);
	const char *option;	/* that firing it from here takes */
	const char *function;	/* with which a module can do without that option */
	const char *module_option;
};

static const struct trial trials[] = {
	{ "kprobe", fire_kprobe, "CONFIG_KPROBE_EVENTS", "register_kprobe", "CONFIG_KPROBES" },
	{ "kretprobe", fire_kretprobe, "CONFIG_KPROBE_EVENTS", "register_kretprobe", "CONFIG_KPROBES" },
	{ "tracepoint", fire_tracepoint, "CONFIG_EVENT_TRACING", "tracepoint_probe_register",
	  "CONFIG_TRACEPOINTS" },
	{ "syscall", fire_system_call, "CONFIG_EVENT_TRACING", "syscall_regfunc", "CONFIG_TRACEPOINTS" },
	{ "uprobe", fire_uprobe, "CONFIG_UPROBE_EVENTS", NULL, NULL },
#ifdef __arm__
	{ "trap", fire_traps, "CONFIG_KPROBE_EVENTS", "register_kprobe", "CONFIG_KPROBES" },
#endif
	{ "timer", fire_timer, "CONFIG_POSIX_TIMERS", "hrtimer_cancel", "CONFIG_KALLSYMS" },
	{ "profile", fire_profiler, "CONFIG_PERF_EVENTS", NULL, NULL },
};

static char lockdown[24] = "none";

static __attribute__((format(printf, 3, 4)))
void answer(const char *name, const char *verdict, const char *format, ...)
{
	va_list arguments;

	printf(LINE ": ", name, verdict);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
	if (strcmp(verdict, "yes"))
		mark_failed();
}

/* Where nobody else sees them, and they go with us. */
static void mount_what_is_missing(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		return;
	if (access(TRACEFS "/events", F_OK))
		mount("tracefs", TRACEFS, "tracefs", 0, NULL);
	if (access(SECURITYFS "/lockdown", F_OK))
		mount("securityfs", SECURITYFS, "securityfs", 0, NULL);
}

static void read_lockdown(void)
{
	const char *chosen = strchr(text_of(SECURITYFS "/lockdown"), '[');

	if (chosen)
		snprintf(lockdown, sizeof(lockdown), "%.*s", (int)strcspn(chosen + 1, "]"), chosen + 1);
}

static bool hides_itself(void)
{
	return !strcmp(lockdown, "confidentiality");
}

static void describe_kernel(const struct utsname *machine)
{
	char build_id[BUILD_ID_TEXT_SIZE];

	running_build_id(build_id);
	printf(LINE " %s, %ld KB pages\n", "kernel", machine->release, machine->machine,
	       sysconf(_SC_PAGESIZE) >> 10);
	printf(LINE "\n", "build-id", *build_id ? build_id : "unknown");
	printf(LINE "\n", "btf", access("/sys/kernel/btf/vmlinux", F_OK) ? "absent" : "present");
	printf(LINE "\n", "lockdown", lockdown);
	fflush(stdout);
}

/* The kernel judges the caller before it looks at the module, of which there is none. */
static void check_modules(void)
{
	int refusal = syscall(SYS_init_module, NULL, 0, "") ? errno : 0;

	if (refusal == ENOSYS)
		answer("modules", "no", "the kernel has no CONFIG_MODULES");
	else if (*text_of("/proc/sys/kernel/modules_disabled") == '1')
		answer("modules", "no", "kernel.modules_disabled is set, until the next boot");
	else if (refusal != ENOEXEC)
		answer("modules", "no", "%s; a container or a security policy may forbid them",
		       strerror(refusal));
	else if (*text_of("/sys/module/module/parameters/sig_enforce") == 'Y')
		answer("modules", "signed", "signatures are enforced; build with --sign-key");
	else if (strcmp(lockdown, "none"))
		answer("modules", "signed", "lockdown admits no others; build with --sign-key");
	else if (syscall(SYS_delete_module, "", 0) && errno == ENOSYS)
		answer("modules", "partly", "without CONFIG_MODULE_UNLOAD, each stays until the next boot");
	else
		answer("modules", "yes", "one may be loaded");
}

/* The program is only loaded, and never attached. */
static void check_bpf(void)
{
	static const struct bpf_insn nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr program = { .prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT, .insn_cnt = 2 };
	int refusal;

	program.insns = (uintptr_t)nothing;
	program.license = (uintptr_t)"GPL";
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	refusal = syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof(program)) < 0 ? errno : 0;
	if (refusal == ENOSYS)
		answer("bpf", "no", "the kernel has no CONFIG_BPF_SYSCALL");
	else if (refusal == EINVAL)
		answer("bpf", "no", "the kernel has no CONFIG_BPF_EVENTS");
	else if (refusal)
		answer("bpf", "no", "%s; a container or a security policy may forbid it",
		       strerror(refusal));
	else if (hides_itself())
		answer("bpf", "no", "lockdown keeps it from reading the kernel's memory");
	else
		answer("bpf", "yes", "a program was loaded");
}

static bool has_function(const char *name)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[256], wanted[64];
	bool is_there = false;

	snprintf(wanted, sizeof(wanted), " T %s\n", name);
	while (symbols && !is_there && fgets(line, sizeof(line), symbols))
		is_there = strstr(line, wanted);
	return is_there;
}

static void judge(const struct trial *trial)
{
	long hits = trial->fire();
	int refusal = errno;

	if (hits > 0)
		answer(trial->name, "yes", "it fired");
	else if (!hits)
		answer(trial->name, "no", "the kernel took it, but it never fired");
	else if (hides_itself())
		answer(trial->name, "no", "lockdown forbids it, except to a signed module");
	else if (refusal != ENODEV)
		answer(trial->name, "no", "the kernel refused it: %s", strerror(refusal));
	else if (trial->function && has_function(trial->function))
		answer(trial->name, "untried", "a module can have one, but firing one here takes %s",
		       trial->option);
	else
		answer(trial->name, "no", "the kernel has no %s", trial->module_option ?: trial->option);
}

/* In a process that no interruption reaches, so that it always removes what it has made. */
static void try(const struct trial *trial)
{
	sigset_t all, usual;
	pid_t child;
	int status;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	child = fork();
	if (!child) {
		setsid();
		judge(trial);
		_exit(exit_status());
	}
	sigprocmask(SIG_SETMASK, &usual, NULL);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		die("cannot start a process: %m; end some and try again");
	if (WIFSIGNALED(status))
		answer(trial->name, "no", "it killed the process with signal %d", WTERMSIG(status));
	else if (status)
		mark_failed();
}

static bool try_under_arm64(__attribute__((unused)) const struct trial *trial,
			    __attribute__((unused)) const struct utsname *machine)
{
#ifdef __arm__
	bool is_wide = !strcmp(machine->machine, "aarch64") || !strcmp(machine->machine, "armv8l");

	if (is_wide && trial->fire == fire_uprobe) {
		try(&(struct trial){ "uprobe64", fire_wide_uprobe, trial->option, NULL, NULL });
		return true;
	}
#endif
	return false;
}

static void check_caches(__attribute__((unused)) trap_mover *move_trap)
{
#ifdef __arm__
	int processors;
	long stale = count_stale_fetches(move_trap, &processors);

	if (stale)
		answer("caches", "no", "stale code ran %ld times; do not probe 32-bit programs here, and "
				       "please report this", stale);
	else
		answer("caches", "yes", "each of %d processors saw the module's traps come and go", processors);
#else
	answer("caches", "untried", "that takes a 32-bit ARM stapyrun");
#endif
}

int check_machine(trap_mover *move_trap)
{
	struct utsname machine;

	if (geteuid())
		die("firing probes takes root; use sudo");
	if (access("/proc/self/exe", F_OK) || access("/sys/kernel", F_OK))
		die("/proc and /sys must be mounted; try 'mount -t proc proc /proc' and "
		    "'mount -t sysfs sysfs /sys'");
	signal(SIGCHLD, SIG_DFL);
	uname(&machine);
	mount_what_is_missing();
	read_lockdown();
	describe_kernel(&machine);
	check_modules();
	check_bpf();
	for (size_t i = 0; i < sizeof(trials) / sizeof(*trials); i++)
		if (!try_under_arm64(&trials[i], &machine))
			try(&trials[i]);
	if (move_trap)
		check_caches(move_trap);
	return exit_status();
}
