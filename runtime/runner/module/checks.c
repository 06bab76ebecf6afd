#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runner/module/checks.h"
#include "runner/report.h"

#define KERNEL_NOTES "/sys/kernel/notes"
#define READ_SIZE (1 << 16)
#define MAX_FILE_SIZE (256 << 20)

struct bytes read_file(const char *path)
{
	int descriptor = open(path, O_RDONLY | O_CLOEXEC), error;
	struct bytes file = { 0 };
	ssize_t got;

	if (descriptor < 0)
		return file;
	do {
		file.data = grow(file.data, file.size + READ_SIZE);
		got = read(descriptor, file.data + file.size, READ_SIZE);
		error = got < 0 ? errno : EFBIG;
		file.size += got > 0 ? got : 0;
	} while (got > 0 && file.size <= MAX_FILE_SIZE);
	close(descriptor);
	if (!got)
		return file;
	free(file.data);
	errno = error;
	return (struct bytes){ 0 };
}

void running_build_id(char text[BUILD_ID_TEXT_SIZE])
{
	struct bytes notes = read_file(KERNEL_NOTES);

	build_id_in_notes(notes, text);
	free(notes.data);
}

void check_kernel(const char *module)
{
	const char *release = manifest.kernel_release ?: "of an unknown release";
	char running[BUILD_ID_TEXT_SIZE];
	struct utsname machine;

	uname(&machine);
	running_build_id(running);

	if (manifest.kernel_build_id && running[0]) {
		if (strcmp(running, manifest.kernel_build_id))
			die("%s was built for another kernel\n"
			    "  built for: %s, build-id %s\n"
			    "  running:   %s, build-id %s\n"
			    "Build the script again for this kernel, with --target or -r.",
			    module, release, manifest.kernel_build_id, machine.release, running);
	} else if (strcmp(release, machine.release)) {
		die("%s was built for kernel %s, but this is %s; build the script again for this "
		    "kernel, with --target or -r", module, release, machine.release);
	} else if (manifest.kernel_build_id && manifest.has_kernel_sites) {
		die("cannot tell whether this is the kernel that %s was built for, as there is no "
		    "build-id in " KERNEL_NOTES "; try 'mount -t sysfs sysfs /sys'", module);
	} else {
		report_warning("the kernel's build-id is not known, so only its release and its "
			       "symbol versions are checked");
	}
}
