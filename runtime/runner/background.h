/* The commands that a script starts with system(). */
#ifndef RUNNER_BACKGROUND_H
#define RUNNER_BACKGROUND_H

#include <stdbool.h>

void start_in_background(const char *command);
/* Starts the commands whose turn has come. Tells whether any is still running. */
bool tend_background(void);

#endif
