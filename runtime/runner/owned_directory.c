#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner/owned_directory.h"

#define MARK ".stapy-run"
#define OPEN_LEVELS 8

bool own_directory(int directory)
{
	/* Where there are no locks, it goes unmarked, and only this run will remove it. */
	if (flock(directory, LOCK_EX | LOCK_NB))
		return errno != EWOULDBLOCK;
	return !mknodat(directory, MARK, S_IFREG | 0600, 0) || errno != ENOENT;
}

static int remove_any(const char *path, const struct stat *status, int type,
		      __attribute__((unused)) struct FTW *place)
{
	/* This lets go of whoever is waiting to open it. */
	int both_ends = type == FTW_F && S_ISFIFO(status->st_mode) ? open(path, O_RDWR | O_CLOEXEC) : -1;

	remove(path);
	close(both_ends);
	return 0;
}

static int remove_fifo(const char *path, const struct stat *status, int type, struct FTW *place)
{
	if (type == FTW_DP || (type == FTW_F && S_ISFIFO(status->st_mode)) ||
	    !strcmp(path + place->base, MARK))
		remove_any(path, status, type, place);
	return 0;
}

void remove_directory(const char *path, enum contents contents)
{
	nftw(path, contents == ONLY_FIFOS ? remove_fifo : remove_any, OPEN_LEVELS,
	     FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* Anyone else who can write to it could lead its removal astray. */
static bool is_ours_alone(int directory)
{
	struct stat status;

	return !fstat(directory, &status) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool has_mark(int directory)
{
	return !faccessat(directory, MARK, F_OK, 0);
}

/* The lock of an unmarked one is for its run to take. The mark may go before we have the lock. */
static bool take_over(int directory)
{
	return is_ours_alone(directory) && has_mark(directory) &&
	       !flock(directory, LOCK_EX | LOCK_NB) && has_mark(directory);
}

void remove_abandoned_directories(const char *parent, const char *prefix, enum contents contents)
{
	int opened = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *siblings = fdopendir(opened);
	char path[PATH_MAX];

	if (!siblings)
		return;
	for (struct dirent *entry; (entry = readdir(siblings));) {
		int directory;

		if (entry->d_name[0] == '.' || strncmp(entry->d_name, prefix, strlen(prefix)))
			continue;
		directory = openat(opened, entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		/* By the descriptor, as a name on the way to the parent may have changed. */
		snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", opened, entry->d_name);
		if (take_over(directory))
			remove_directory(path, contents);
		close(directory);
	}
	closedir(siblings);
}
