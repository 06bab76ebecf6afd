#ifndef RUNNER_PROBED_USERS_H
#define RUNNER_PROBED_USERS_H

#include <stdbool.h>
#include <time.h>

/* Whether another process has the file mapped. It reads the mappings of every process. */
bool is_mapped_elsewhere(int descriptor);
/* False where that cannot be told. */
bool is_open_for_writing(int descriptor);

/* Whether anyone has read or run it since it last changed. The runner's own reads must not count. */
bool may_have_been_read(int descriptor);
void leave_atime_alone(int descriptor);

/* As strcmp() does. */
int compare_times(struct timespec one, struct timespec other);

#endif
