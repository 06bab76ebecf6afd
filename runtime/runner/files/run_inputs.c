#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner/report.h"
#include "runner/files/run_inputs.h"

static struct input {
	dev_t device;
	ino_t inode;
} *inputs;
static size_t input_count;

static void add_input(const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return;
	inputs = grow(inputs, (input_count + 1) * sizeof(*inputs));
	inputs[input_count++] = (struct input){ status->st_dev, status->st_ino };
}

void note_input(const char *path)
{
	struct stat status;

	if (path && !stat(path, &status))
		add_input(&status);
}

void note_open_input(int descriptor)
{
	struct stat status;

	if (!fstat(descriptor, &status))
		add_input(&status);
}

void note_program(const char *name)
{
	const char *directory = strchr(name, '/') ? NULL : getenv("PATH");
	char path[PATH_MAX];

	if (strchr(name, '/'))
		note_input(name);
	while (directory) {
		int length = strcspn(directory, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", length, directory, length ? "/" : "", name);
		if (!access(path, X_OK)) {
			note_input(path);
			return;
		}
		directory = directory[length] ? directory + length + 1 : NULL;
	}
}

bool is_input(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	for (size_t i = 0; i < input_count; i++)
		if (inputs[i].device == status.st_dev && inputs[i].inode == status.st_ino)
			return true;
	return false;
}
