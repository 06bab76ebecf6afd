/* Finding the files of the manifest on the target. */
#ifndef RUNNER_PROBED_FILE_H
#define RUNNER_PROBED_FILE_H

#include "runner/manifest.h"

/* By number, a descriptor of the file that was checked at the start. These stay open. */
extern int *probed_files;

/*
 * `process` is that of -x, or 0. It may have another root than ours, or run a file that has since
 * been replaced.
 */
void open_probed_files(long process);

/* Opens a path as it was meant at the start: under the root of that process, or else under ours. */
int open_on_target(const char *path, int flags);

#endif
