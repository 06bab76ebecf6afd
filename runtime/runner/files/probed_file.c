#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runner/files/file_identity.h"
#include "runner/files/probed_file.h"
#include "runner/report.h"
#include "runner/files/run_inputs.h"

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

/* From Linux 5.6, and so not in every toolchain's headers. */
#define OPENAT2 437
#define RESOLVE_INSIDE_ROOT 0x10

struct candidate {
	int descriptor;		/* negative if there is no such file */
	struct file_identity identity;
};

int *probed_files;
static int process_root = -1;

static struct candidate examine(int descriptor, const struct manifest_item *file)
{
	return (struct candidate){ descriptor, identify_file(descriptor, file) };
}

/* Any build will do for a selector, so only its name tells which file it means. */
static bool is_identified(struct candidate found, const struct manifest_item *file)
{
	return found.identity.is_wanted &&
	       (file->contents || (*file->detail && strcmp(file->detail, ANY_BUILD)));
}

static void discard(struct candidate found)
{
	if (found.descriptor >= 0)
		close(found.descriptor);
}

/* `name` is the rest of a line of /proc/PID/maps. */
static bool is_named(const char *name, const char *path)
{
	size_t length = strlen(path);

	return !strncmp(name, path, length) &&
	       (!strcmp(name + length, "\n") || !strcmp(name + length, " (deleted)\n"));
}

/* Among the code that the process has mapped: that build under any name, or else that name. */
static struct candidate mapped_by(long process, const struct manifest_item *file)
{
	struct candidate best = { .descriptor = -1 };
	char path[96], *line = NULL;
	size_t size = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%ld/maps", process);
	maps = fopen(path, "re");
	while (maps && !is_identified(best, file) && getline(&line, &size, maps) > 0) {
		unsigned long long start, end;
		struct candidate found;
		int name = 0;

		if (sscanf(line, "%llx-%llx %*2cx%*c %*s %*s %*s %n", &start, &end, &name) < 2 || !name)
			continue;
		snprintf(path, sizeof(path), "/proc/%ld/map_files/%llx-%llx", process, start, end);
		found = examine(open(path, OPEN_FLAGS), file);
		if (is_named(line + name, file->value) || is_identified(found, file)) {
			discard(best);
			best = found;
		} else {
			discard(found);
		}
	}
	free(line);
	if (maps)
		fclose(maps);
	return best;
}

/* An older kernel lets an absolute link lead out of that root. The build-id then shows it. */
static int open_in_process_root(const char *path, int flags)
{
	u64 how[] = { flags, 0, RESOLVE_INSIDE_ROOT };
	int descriptor;

	if (process_root < 0)
		return -1;
	descriptor = syscall(OPENAT2, process_root, path, how, sizeof(how));
	if (descriptor < 0 && errno != ENOENT)
		descriptor = openat(process_root, path + strspn(path, "/"), flags);
	return descriptor;
}

int open_on_target(const char *path, int flags)
{
	int descriptor;

	flags |= flags & O_PATH ? O_CLOEXEC : OPEN_FLAGS;
	descriptor = open_in_process_root(path, flags);
	return descriptor < 0 ? open(path, flags) : descriptor;
}

/* The root directory stands in for the file, since no process can map it. */
static int do_without(struct candidate found, const struct manifest_item *file)
{
	report_warning("%s is %s, so backtraces end there; translate with the target's own copy, "
		       "through --sysroot", file->value,
		       found.descriptor < 0 ? "missing" : "not the build that the script has tables for");
	discard(found);
	return open("/", OPEN_FLAGS);
}

static _Noreturn void die_of_other_build(const struct manifest_item *file, struct candidate found,
					 const char *where)
{
	const char *build_id = found.identity.build_id;

	die("%s is not the build that the script was translated for\n"
	    "  translated for: build-id %s\n"
	    "  %-15s build-id %s\n"
	    "Build the script again against this file, or install the other one.",
	    file->value, *file->detail ? file->detail : "none", where,
	    *build_id ? build_id : *file->detail ? "none" : "none, and other code or data");
}

static int open_probed_file(const struct manifest_item *file, long process)
{
	struct candidate found = process ? mapped_by(process, file) : examine(-1, file);
	char where[64] = "found here:";

	if (found.descriptor < 0)
		found = examine(open_in_process_root(file->value, OPEN_FLAGS), file);
	if (found.descriptor >= 0)
		snprintf(where, sizeof(where), "process %ld has:", process);
	else
		found = examine(open(file->value, OPEN_FLAGS), file);

	if (file->is_optional && !found.identity.is_wanted)
		return do_without(found, file);
	if (found.descriptor < 0)
		die("cannot open the probed file %s: %m; it must be at the path that the script names, "
		    "here or for the process of -x", file->value);
	if (!found.identity.is_wanted)
		die_of_other_build(file, found, where);
	if (!*file->detail && !file->contents)
		report_warning("%s has no build-id, so a changed file would go unnoticed; "
			       "build the script again with this release of stapy", file->value);
	return found.descriptor;
}

void open_probed_files(long process)
{
	char root[64];

	snprintf(root, sizeof(root), "/proc/%ld/root", process);
	if (process && manifest.files.count)
		process_root = open(root, O_PATH | O_CLOEXEC);
	probed_files = grow(NULL, manifest.files.count * sizeof(*probed_files));
	for (u32 i = 0; i < manifest.files.count; i++) {
		probed_files[i] = open_probed_file(&manifest.files.items[i], process);
		note_open_input(probed_files[i]);
	}
}
