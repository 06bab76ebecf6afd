/* `stapyrun PACK SCRIPT`. A stapyrun that was built without libsodium has no_packs.c instead. */
#ifndef STAPYRUN_PACK_H
#define STAPYRUN_PACK_H

#include "runner/files/elf.h"
#include "runner/options.h"

/* Returns the script's module for this kernel; or becomes its BPF executable; or lists and exits. */
struct bytes module_from_pack(const struct options *options);

#endif
