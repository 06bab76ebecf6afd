#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner/descriptors.h"
#include "runner/report.h"

int add_descriptor(int **list, u32 *count, int descriptor)
{
	if (descriptor < 0)
		return -1;
	/* Doubles whenever the count reaches a power of two. */
	if (!(*count & (*count - 1)))
		*list = grow(*list, (2 * *count + 1) * sizeof(**list));
	return (*list)[(*count)++] = descriptor;
}

void close_all_but(int first, int second)
{
	DIR *open_ones = opendir("/proc/self/fd");

	for (struct dirent *entry; open_ones && (entry = readdir(open_ones));) {
		int descriptor = entry->d_name[0] == '.' ? first : atoi(entry->d_name);

		if (descriptor != first && descriptor != second && descriptor != dirfd(open_ones))
			close(descriptor);
	}
}

struct descriptor_path path_of_descriptor(int descriptor)
{
	struct descriptor_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", descriptor);
	return path;
}
