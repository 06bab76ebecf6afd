#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/machine.h"
#include "runner/report.h"

u64 memory_figure(const char *wanted)
{
	FILE *file = fopen("/proc/meminfo", "re");
	char name[32];
	u64 size, found = 0;

	while (file && !found && fscanf(file, "%31s %llu%*[^\n]", name, &size) == 2)
		found = strcmp(name, wanted) ? 0 : size;
	if (file)
		fclose(file);
	return found;
}

size_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

u32 possible_cpus(void)
{
	int count = libbpf_num_possible_cpus();

	if (count <= 0)
		die("cannot count the CPUs: %s; try 'mount -t sysfs sysfs /sys'", strerror(-count));
	return count;
}

bool read_number_file(u64 *number, const char *path_format, ...)
{
	char path[PATH_MAX], text[32] = "", *end;
	va_list arguments;
	FILE *file;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	file = fopen(path, "re");
	if (!file)
		return false;
	if (!fgets(text, sizeof(text), file))
		text[0] = '\0';
	fclose(file);
	*number = strtoull(text, &end, 0);
	errno = EINVAL;
	return end != text;
}

/* A line is "ADDRESS KIND NAME", and then "\t[MODULE]" if it is a module's. */
u64 symbol_address(const char *name, const char *module)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024], wanted[1024], *rest;
	u64 found = 0;

	if (!symbols)
		return 0;
	snprintf(wanted, sizeof(wanted), module ? "%s\t[%s]\n" : "%s\n", name, module);
	while (fgets(line, sizeof(line), symbols)) {
		u64 address = strtoull(line, &rest, 16);

		if (strlen(rest) > strlen(" T ") && !strcmp(rest + strlen(" T "), wanted)) {
			found = address;
			break;
		}
	}
	fclose(symbols);
	return found;
}

const char *advice_for(int error)
{
	switch (error) {
	case EPERM:
	case EACCES:
		return geteuid() ? "loading BPF takes root: use sudo, or run it in a guest with --vm" :
				   "the kernel is locked down, or this is a container that may not load "
				   "BPF; try --vm";
	case ENOSYS:
		return "the kernel must be built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS";
	case ENOMEM:
	case E2BIG:
		return "free some memory, or make the script's arrays and -s smaller";
	case EMFILE:
	case ENFILE:
		return "raise the limit on open files with 'ulimit -n', or probe fewer places";
	default:
		return "-v shows more, and --runtime=kernel does without BPF";
	}
}
