#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module/protocol.h"
#include "runner/leftovers.h"
#include "runner/owned_directory.h"
#include "runner/tracefs.h"

/* Without the lock, another run could remove it too, and load its own under the name meanwhile. */
static void remove_if_abandoned(int modules, const char *name)
{
	char path[PATH_MAX], answer;
	int question;
	bool is_taken;

	snprintf(path, sizeof(path), "%s/parameters/" SP_ABANDONED_NAME, name);
	question = openat(modules, path, O_RDONLY | O_CLOEXEC);
	if (question < 0)
		return;
	is_taken = flock(question, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
	if (!is_taken && read(question, &answer, 1) == 1 && answer == 'Y')
		syscall(SYS_delete_module, name, O_NONBLOCK);
	close(question);
}

static void remove_abandoned_modules(void)
{
	DIR *modules = opendir("/sys/module");

	if (!modules)
		return;
	for (struct dirent *entry; (entry = readdir(modules));)
		remove_if_abandoned(dirfd(modules), entry->d_name);
	closedir(modules);
}

const char *fifo_parent(void)
{
	static char path[32];

	if (!geteuid())
		return "/var/tmp/systemtap-root";
	snprintf(path, sizeof(path), "/var/tmp/systemtap-%u", geteuid());
	return path;
}

void remove_leftovers(void)
{
	remove_abandoned_modules();
	remove_abandoned_definitions();
	remove_abandoned_directories(fifo_parent(), "", ONLY_FIFOS);
}
