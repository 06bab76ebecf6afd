#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module/protocol.h"
#include "runner/module/keeper.h"
#include "runner/report.h"

#define NAME_SIZE 56
#define NAME_STEM 40
#define QUICK_TRIES 50
#define QUICK_PAUSE_US 10000
#define SLOW_PAUSE_US 250000
#define SIGNED_TRIES 4
#define SIGNATURE_MARK "~Module signature appended~\n"

struct answer {
	int error;
	char name[NAME_SIZE];
};

/* Pipes, as a small kernel may have no sockets. */
static int to_keeper[2], from_keeper[2];
static struct answer loaded;

/* In the image's struct module, only pointers to be relocated and zeros come before the name. */
static char *name_in(struct bytes image)
{
	struct bytes module = elf_section(image, ".gnu.linkonce.this_module");

	for (size_t i = 0; i + NAME_SIZE <= module.size; i++)
		if (module.data[i])
			return memchr(module.data + i, '\0', NAME_SIZE) ? module.data + i : NULL;
	return NULL;
}

static bool is_signed(struct bytes image)
{
	size_t size = strlen(SIGNATURE_MARK);

	return image.size > size && !memcmp(image.data + image.size - size, SIGNATURE_MARK, size);
}

static int try_inserting(struct bytes image)
{
	if (!syscall(SYS_init_module, image.data, image.size, ""))
		return 0;
	/* EBUSY is what the kernel says of a name whose owner is on its way out. */
	return errno == EBUSY ? EEXIST : errno;
}

static struct answer insert(struct bytes image, char *name)
{
	struct answer answer = { .error = try_inserting(image) };

	strcpy(answer.name, name);
	if (is_signed(image)) {
		/* Its name is signed too. All that can be done is to let a run that is ending end. */
		for (int tries = 0; answer.error == EEXIST && tries < SIGNED_TRIES; tries++) {
			usleep(SLOW_PAUSE_US);
			answer.error = try_inserting(image);
		}
	} else if (answer.error == EEXIST) {
		snprintf(answer.name, NAME_SIZE, "%.*s_%d", NAME_STEM, name, getpid());
		strcpy(name, answer.name);
		answer.error = try_inserting(image);
	}
	return answer;
}

static bool is_gone(const char *name)
{
	return !syscall(SYS_delete_module, name, O_NONBLOCK) || errno != EWOULDBLOCK;
}

static void put(int descriptor, const void *data, size_t size)
{
	while (write(descriptor, data, size) < 0 && errno == EINTR)
		;
}

static void tell(struct answer answer)
{
	put(from_keeper[1], &answer, sizeof(answer));
}

static _Noreturn void keep(struct bytes image, char *name)
{
	struct answer answer;
	char nothing;

	/* Be out of the way of signals to the runner's group, and hold none of its pipes open. */
	setsid();
	prctl(PR_SET_NAME, SP_KEEPER_NAME);
	signal(SIGPIPE, SIG_IGN);
	for (int descriptor = 0; descriptor < from_keeper[1]; descriptor++)
		if (descriptor != to_keeper[0])
			close(descriptor);

	answer = insert(image, name);
	tell(answer);
	if (answer.error)
		_exit(0);

	while (read(to_keeper[0], &nothing, 1) < 0 && errno == EINTR)
		;
	for (int tries = 0; errno = 0, !is_gone(answer.name); tries++) {
		if (tries == QUICK_TRIES)
			tell((struct answer){ .error = EWOULDBLOCK });
		usleep(tries < QUICK_TRIES ? QUICK_PAUSE_US : SLOW_PAUSE_US);
	}
	tell((struct answer){ .error = errno == ENOENT ? 0 : errno });
	_exit(0);
}

static const char *advice_for(int error, struct bytes image)
{
	switch (error) {
	case EPERM:
		return geteuid() ? "loading a module takes root: use sudo, or run it in a guest with --vm" :
				   "the kernel is locked down, or this is a container that may not load "
				   "modules; try --vm";
	case ENOSYS:
		return "the kernel must be built with CONFIG_MODULES";
	case ENOKEY:
	case EKEYREJECTED:
		return is_signed(image) ? "this kernel does not accept its signature; build it with a "
					  "--sign-key that the kernel trusts, or use --runtime=bpf" :
					  "this kernel takes only signed modules; build it with --sign-key, "
					  "or use --runtime=bpf";
	case ENOMEM:
		return "free some memory and try again";
	default:
		return "it may have been built for another kernel; 'dmesg | tail' has the kernel's reason";
	}
}

const char *load_module(const char *path, struct bytes image)
{
	char *name = name_in(image);
	pid_t keeper;

	if (!name)
		die("%s is damaged; build it again with stapy", path);
	if (pipe2(to_keeper, O_CLOEXEC) || pipe2(from_keeper, O_CLOEXEC) || (keeper = fork()) < 0)
		die("cannot start a process to load %s: %m; end some processes and try again", path);
	if (!keeper)
		keep(image, name);
	/* to_keeper[0] stays open, so that a write to a keeper that has died raises no signal. */
	close(from_keeper[1]);

	if (read(from_keeper[0], &loaded, sizeof(loaded)) != sizeof(loaded))
		die("the process that was loading %s died; see 'dmesg | tail'", path);
	if (loaded.error == EEXIST && is_signed(image))
		die("module %s is already loaded, and a signed module cannot be renamed; end the other "
		    "run, or build this one with another name: -m NAME", name);
	if (loaded.error)
		die("cannot load %s: %s; %s", path, strerror(loaded.error),
		    advice_for(loaded.error, image));
	return loaded.name;
}

void unload_module(void)
{
	struct answer answer = { .error = ESRCH };

	put(to_keeper[1], "", 1);
	while (read(from_keeper[0], &answer, sizeof(answer)) < 0 && errno == EINTR)
		;
	/* Somebody has killed the keeper. */
	if (answer.error == ESRCH && !syscall(SYS_delete_module, loaded.name, O_NONBLOCK))
		return;
	if (answer.error == EWOULDBLOCK)
		report_warning("the probes are removed, but module %s stays until the probed calls "
			       "that are in progress have returned; then it unloads itself", loaded.name);
	else if (answer.error)
		report_warning("cannot unload module %s: %s; it is idle, and 'rmmod %s' removes it",
			       loaded.name, strerror(answer.error), loaded.name);
}
