/* What other processes have done with a file. Its users define _FILE_OFFSET_BITS as 64. */
#ifndef RUNNER_FILE_USE_H
#define RUNNER_FILE_USE_H

#include <stdbool.h>
#include <sys/stat.h>

/* Whether another process has the file mapped. It reads the mappings of every process. */
bool is_mapped_elsewhere(int descriptor);
/* False where that cannot be told. */
bool is_open_for_writing(int descriptor);

/* Whether anyone has read or run it since it last changed. The runner's own reads must not count. */
bool may_have_been_read(int descriptor);
void leave_atime_alone(int descriptor);

bool is_same_inode(const struct stat *one, const struct stat *other);
/* The same inode, with nothing changed. */
bool is_same_version(const struct stat *one, const struct stat *other);

#endif
