#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runner/tracefs.h"

#define DEFINITIONS "kprobe_events"
/* linux/mount.h has these only from 5.2. */
#define FSCONFIG_CREATE 6
#define CLOSE_ON_EXEC 1

/* No other process sees it, and it goes with its descriptor. */
static int mount_privately(void)
{
	int mounted = -1;
#ifdef SYS_fsopen
	int context = syscall(SYS_fsopen, "tracefs", CLOSE_ON_EXEC);

	if (!syscall(SYS_fsconfig, context, FSCONFIG_CREATE, NULL, NULL, 0))
		mounted = syscall(SYS_fsmount, context, CLOSE_ON_EXEC, 0);
	close(context);
#endif
	return mounted;
}

int open_tracefs(void)
{
	static const char *const places[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };

	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		int directory = open(places[i], O_PATH | O_CLOEXEC);

		if (!faccessat(directory, DEFINITIONS, W_OK, 0))
			return directory;
		close(directory);
	}
	return mount_privately();
}

int open_definitions(int tracefs)
{
	/* Never O_TRUNC, which would remove everyone's definitions. */
	return openat(tracefs, DEFINITIONS, O_WRONLY | O_APPEND | O_CLOEXEC);
}

static bool lock_number(int definitions, u32 number)
{
	struct flock byte = { .l_type = F_WRLCK, .l_start = number, .l_len = 1 };

	return !fcntl(definitions, F_OFD_SETLK, &byte);
}

u32 claim_run_number(int definitions)
{
	struct timespec now;
	u32 number;

	/* Counting from 0 would find the names of a dead run whose probe somebody keeps busy. */
	clock_gettime(CLOCK_MONOTONIC, &now);
	number = now.tv_nsec;
	while (!lock_number(definitions, number) && errno == EAGAIN)
		number++;
	return number;
}

/* All at once, since the kernel loses its place in the list when one is removed. */
static char *list_definitions(int tracefs)
{
	FILE *file = fdopen(openat(tracefs, DEFINITIONS, O_RDONLY | O_CLOEXEC), "r");
	char *text = NULL;
	size_t size;

	if (!file)
		return NULL;
	if (getdelim(&text, &size, '\0', file) < 0) {
		free(text);
		text = NULL;
	}
	fclose(file);
	return text;
}

void remove_abandoned_definitions(void)
{
	int tracefs = open_tracefs(), definitions = open_definitions(tracefs);
	char *list = list_definitions(tracefs), *rest = list;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		u32 run, number;

		if (sscanf(line, "%*[^:]:stapy/" DEFINITION_PREFIX "%u", &run, &number) == 2 &&
		    lock_number(definitions, run))
			dprintf(definitions, "-:stapy/" DEFINITION_PREFIX "%u\n", run, number);
	}
	free(list);
	close(definitions);
	close(tracefs);
}
