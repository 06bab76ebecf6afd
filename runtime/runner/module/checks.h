/* A module holds addresses, so it may meet only the very builds that it was translated for. */
#ifndef RUNNER_MODULE_CHECKS_H
#define RUNNER_MODULE_CHECKS_H

#include "runner/manifest.h"
#include "runner/files/elf.h"

/* No data, and errno set, if it fails. */
struct bytes read_file(const char *path);

/* "" if it is not known. */
void running_build_id(char text[BUILD_ID_TEXT_SIZE]);
void check_kernel(const char *module);

#endif
