/* The files that a run reads or executes. None of its outputs may replace one. */
#ifndef RUNNER_RUN_INPUTS_H
#define RUNNER_RUN_INPUTS_H

#include <stdbool.h>

/* Each passes over what is not a regular file, and the first over NULL too. */
void note_input(const char *path);
void note_open_input(int descriptor);
/* The file that execvp() would run. */
void note_program(const char *name);

/* Under any name, and through any link. */
bool is_input(const char *path);

#endif
