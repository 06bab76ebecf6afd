#ifndef RUNNER_DESCRIPTORS_H
#define RUNNER_DESCRIPTORS_H

#include "core/types.h"

/* Appends to a list that starts as NULL. Returns the descriptor, and leaves -1 out. */
int add_descriptor(int **list, u32 *count, int descriptor);

/* For a forked process, whose copy of a probe's descriptor would keep that probe in place. */
void close_all_but(int first, int second);

/* A path that leads to the very file that is open, whatever has become of its name. */
struct descriptor_path {
	char text[32];
};

struct descriptor_path path_of_descriptor(int descriptor);

#endif
