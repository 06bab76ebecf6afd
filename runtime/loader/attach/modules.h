/* The probed kernel modules. BPF cannot wait for one, so each must be loaded already. */
#ifndef LOADER_MODULES_H
#define LOADER_MODULES_H

#include "loader/attach/sites.h"

/* Checks their builds, and tells the handlers where their sections are. */
void find_modules(void);
/* 0, after a warning, if that code is not there. */
u64 address_in_module(const struct sp_kprobe_site *site);
void check_that_modules_stayed(void);

#endif
