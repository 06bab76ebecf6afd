#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "runner/files/file_use.h"

#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

/* As /proc/PID/maps shows them, which on overlayfs and btrfs is not as stat() does. */
struct mapped_inode {
	char device[16];
	unsigned long long number;
};

/* With an address, it fills in `inode` from that mapping. Without, it looks for `inode`. */
static bool find_mapping(const char *path, const void *address, struct mapped_inode *inode)
{
	FILE *maps = fopen(path, "re");
	bool is_found = false;
	char *line = NULL;
	size_t size = 0;

	while (maps && !is_found && getline(&line, &size, maps) > 0) {
		struct mapped_inode each;
		unsigned long long start;

		if (sscanf(line, "%llx-%*x %*s %*s %15s %llu", &start, each.device, &each.number) < 3)
			continue;
		is_found = address ? start == (unsigned long)address :
				     each.number == inode->number && !strcmp(each.device, inode->device);
		if (is_found)
			*inode = each;
	}
	free(line);
	if (maps)
		fclose(maps);
	return is_found;
}

static bool learn_inode(int descriptor, struct mapped_inode *inode)
{
	void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
	bool is_known = address != MAP_FAILED && find_mapping("/proc/self/maps", address, inode);

	if (address != MAP_FAILED)
		munmap(address, 1);
	return is_known;
}

bool is_mapped_elsewhere(int descriptor)
{
	struct mapped_inode inode;
	bool is_mapped = false;
	struct dirent *entry;
	DIR *processes;

	if (!learn_inode(descriptor, &inode) || !(processes = opendir("/proc")))
		return false;
	while (!is_mapped && (entry = readdir(processes))) {
		char path[sizeof("/proc//maps") + sizeof(entry->d_name)];

		snprintf(path, sizeof(path), "/proc/%s/maps", entry->d_name);
		is_mapped = isdigit(entry->d_name[0]) && find_mapping(path, NULL, &inode);
	}
	closedir(processes);
	return is_mapped;
}

/* These refuse a lease whenever the server has not delegated the file. */
static bool is_on_a_server(int descriptor)
{
	struct statfs system = { 0 };
	unsigned int type;

	fstatfs(descriptor, &system);
	type = system.f_type;
	return type == NFS_SUPER_MAGIC || type == CIFS_MAGIC || type == SMB2_MAGIC;
}

/* The kernel tells only by refusing a read lease. */
bool is_open_for_writing(int descriptor)
{
	/* A writer may come just now, and SIGIO would end the runner. This one is ignored. */
	fcntl(descriptor, F_SETSIG, SIGURG);
	if (fcntl(descriptor, F_SETLEASE, F_RDLCK))
		return errno == EAGAIN && !is_on_a_server(descriptor);
	fcntl(descriptor, F_SETLEASE, F_UNLCK);
	return false;
}

static int compare_times(struct timespec one, struct timespec other)
{
	if (one.tv_sec != other.tv_sec)
		return one.tv_sec < other.tv_sec ? -1 : 1;
	return one.tv_nsec - other.tv_nsec;
}

bool is_same_inode(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool is_same_version(const struct stat *one, const struct stat *other)
{
	return is_same_inode(one, other) && one->st_size == other->st_size &&
	       !compare_times(one->st_ctim, other->st_ctim);
}

void leave_atime_alone(int descriptor)
{
	fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NOATIME);
}

/* Even with relatime, the first read after a change sets the atime. One in the same tick may hide. */
bool may_have_been_read(int descriptor)
{
	struct statvfs system;
	struct stat status;

	if (fstatvfs(descriptor, &system) || system.f_flag & ST_NOATIME || fstat(descriptor, &status))
		return true;
	return compare_times(status.st_atim, status.st_ctim) >= 0;
}
