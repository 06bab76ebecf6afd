/*
 * Attaching programs. A kind of probe is a struct sp_family, whose arm() finds the object loaded.
 * No handler runs before begin() or after the start of disarm(), so a family that holds only
 * descriptors can leave them to be closed as the process ends.
 */
#ifndef LOADER_ATTACH_H
#define LOADER_ATTACH_H

#include "loader/loader.h"
#include "runner/files/probed_file.h"

/*
 * `event` is from perf_events.h, and a failure to open it is passed on. Returns a descriptor that is
 * closed at the exit, or -1 with errno set.
 */
int attach_with_cookie(int event, const char *program, u64 cookie);

static inline int attach(int event, const char *program, const struct sp_attachment *attachment)
{
	return attach_with_cookie(event, program, attachment->site);
}

void leave_attached(void);

#endif
