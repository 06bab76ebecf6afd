/* Says in the script's terms why the kernel did not take the object. */
#ifndef LOADER_VERIFIER_LOG_H
#define LOADER_VERIFIER_LOG_H

#include <stdbool.h>

#define WITHOUT_BTF "this kernel has no BTF, which a script built with --portable needs; " \
		    "build it again for this kernel, without that option"

extern bool shows_verifier_log;

/* From here on, what libbpf has to say is kept instead of printed. */
void collect_complaints(void);
_Noreturn void die_of_rejection(int error);

#endif
