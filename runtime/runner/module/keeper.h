/*
 * A small process loads the module, and unloads it when the runner is done or dead. So even a
 * runner that is killed leaves nothing behind. If both are, see leftovers.h.
 */
#ifndef RUNNER_MODULE_KEEPER_H
#define RUNNER_MODULE_KEEPER_H

#include "runner/files/elf.h"

/* Returns the name that it is loaded under, which is its own unless that is taken. */
const char *load_module(const char *path, struct bytes image);
void unload_module(void);

#endif
