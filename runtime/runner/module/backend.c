/* The `kernel` runtime, from the outside: see module/protocol.h. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "module/protocol.h"
#include "runner/backend.h"
#include "runner/files/file_identity.h"
#include "runner/leftovers.h"
#include "runner/module/checks.h"
#include "runner/module/keeper.h"
#include "runner/output/output.h"
#include "runner/files/probed_changes.h"
#include "runner/files/probed_file.h"
#include "runner/report.h"
#include "runner/signals.h"
#include "stapyrun/check.h"
#include "stapyrun/pack.h"

/* More than the largest batch of records, which is about 16 times MAXSTRINGLEN. */
#define READ_SIZE (2 << 20)

const bool backend_takes_module = true;

static const char *module_path;
static struct bytes image;
static int control = -1;
static pthread_t writer;
static bool is_writing;

/* A module may come through a pipe, which can be read only once. */
static bool starts_with(const char *path, const char magic[4])
{
	struct stat status;
	char start[4];
	bool is_so;
	FILE *file;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !(file = fopen(path, "re")))
		return false;
	is_so = fread(start, sizeof(start), 1, file) && !memcmp(start, magic, sizeof(start));
	fclose(file);
	return is_so;
}

static bool names_pack(const struct options *options)
{
	if (options->script)
		return !starts_with(options->module, ELFMAG);
	return starts_with(options->module, "PK\3\4");
}

static struct bytes read_module(const struct options *options)
{
	struct bytes module = read_file(options->module);

	if (!module.data)
		die("cannot read %s: %m; name a module built by 'stapy -p4'", options->module);
	if (options->script)
		die("'%s' is neither an option nor NAME=VALUE; see --help", options->script);
	if (options->public_key || options->runtime)
		die("--key and --runtime are for packs, and %s is none; name a pack, or leave them out",
		    options->module);
	return module;
}

static long move_trap(unsigned long address);
static void load(void);

void backend_check(const struct options *options)
{
	struct bytes section;

	if (options->checks_machine && !options->module)
		exit(check_machine(NULL));
	module_path = options->module;
	image = names_pack(options) ? module_from_pack(options) : read_module(options);
	section = elf_section(image, MANIFEST_SECTION);
	if (!section.data)
		die("%s is not a whole stapy module; build one with 'stapy -p4 -m NAME'", module_path);
	read_manifest(module_path, section.data, section.size);

	check_kernel(module_path);
	if (options->checks_machine) {
		load();
		exit(check_machine(move_trap));
	}
	open_probed_files(options->target);
}

static void finish_writing(void)
{
	if (is_writing)
		pthread_join(writer, NULL);
	is_writing = false;
}

static struct sp_request ask(unsigned long code, u64 first, u64 second)
{
	struct sp_request request = { .arguments = { first, second } };

	if (ioctl(control, code, &request))
		die("the module does not answer: %m; build it again with the stapy of this runner");
	return request;
}

static struct sp_tally command(unsigned long code, u64 first, u64 second)
{
	struct sp_request request = ask(code, first, second);

	if (request.refusal[0]) {
		finish_writing();
		die_of_refusal(request.refusal, request.refusal_errno);
	}
	return request.tally;
}

static enum file_attachment attach_file(u32 number, int descriptor, u64 identity_size)
{
	struct sp_request request = ask(SP_ATTACH_FILE, SP_FILE(number, descriptor), identity_size);

	if (request.refusal[0])
		return refuse_file(number, request.refusal, request.refusal_errno);
	return request.arguments[0] ? FILE_IS_ATTACHED : FILE_WAS_ATTACHED;
}

static void detach_file(u32 number, int descriptor)
{
	if (!ask(SP_DETACH_FILE, SP_FILE(number, descriptor), 0).refusal[0])
		return;
	report_error("%s cannot take its probes out of %s, so the run ends; build it again with "
		     "the stapy of this runner", module_path, manifest.files.items[number].value);
	ask_to_stop();
}

static const struct file_backend module_file_backend = { attach_file, detach_file };

static void unload(void)
{
	/* While the writer is in read(), the module stays in use; the keeper will see to it. */
	if (is_writing)
		return;
	close(control);
	unload_module();
}

static void load(void)
{
	char path[128];

	remove_leftovers();
	snprintf(path, sizeof(path), "/proc/" SP_CONTROL_PREFIX "%s", load_module(module_path, image));
	atexit(unload);
	control = open(path, O_RDWR | O_CLOEXEC);
	if (control < 0)
		die("cannot open %s: %m; try 'mount -t proc proc /proc'", path);
}

static long move_trap(unsigned long address)
{
	struct sp_request request = ask(SP_TRY_TRAP, address, 0);

	if (request.refusal[0])
		die_of_refusal(request.refusal, request.refusal_errno);
	return request.arguments[0];
}

void backend_load(void)
{
	load();
	note_probed_files();
	for (u32 i = 0; i < manifest.files.count; i++)
		command(SP_ADD_FILE, probed_files[i],
			identify_file(probed_files[i], &manifest.files.items[i]).size);
}

void backend_set(const char *name, const char *value)
{
	command(SP_SET, (uintptr_t)name, (uintptr_t)value);
}

/* On a thread of its own, so that a begin or end probe can wait for room in its buffer. */
static void *write_output(sp_unused void *nothing)
{
	static char records[READ_SIZE];
	ssize_t size;

	while ((size = read(control, records, sizeof(records)))) {
		if (size < 0 && errno != EINTR)
			die("cannot read the script's output: %m; see 'dmesg | tail'");
		if (size > 0)
			write_records(records, size);
		flush_output();
	}
	return NULL;
}

/* Thousands of kernel probes can take minutes to place. */
static void cut_arming_short(void)
{
	(void)!write(control, "", 1);
}

void backend_start(const struct options *options)
{
	when_asked_to_stop(cut_arming_short);
	errno = pthread_create(&writer, NULL, write_output, NULL);
	if (errno)
		die("cannot start a thread: %m; end some processes and try again");
	is_writing = true;
	command(SP_START, (u64)options->buffer_megabytes << 20, 0);
	follow_probed_files(&module_file_backend);
}

bool backend_wait(int signals)
{
	struct pollfd waited[] = { { control, POLLPRI, 0 }, { signals, POLLIN, 0 } };

	while (poll(waited, 2, -1) < 0 && errno == EINTR)
		;
	return waited[0].revents;
}

void backend_input(const char *bytes, u32 count)
{
	command(SP_INPUT, (uintptr_t)bytes, count);
}

struct sp_tally backend_stop(void)
{
	struct sp_tally tally;

	stop_following_files();
	tally = command(SP_STOP, 0, 0);
	finish_writing();
	return tally;
}
