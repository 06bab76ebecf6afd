/* The files of -o and --record: their names, their making, and how many are kept. */
#ifndef RUNNER_FILES_H
#define RUNNER_FILES_H

#include <limits.h>

#include "runner/options.h"

/* Of the file that was opened last, or that could not be. */
extern char file_name[PATH_MAX + 16];

/* Dies if the first file is one of the inputs so far. A later file's number is passed over. */
void refuse_to_replace_input(const struct options *options);

/* These return a descriptor, or -1 and set errno. Each closes the file before it. */
int open_first_file(const struct options *options);
int open_next_file(void);
/* False for a device or a pipe. */
bool can_switch_files(void);

/* A recording, or the file of a flight recorder, is soon on the disk after this. */
void note_writing(void);
void sync_file(void);

#endif
