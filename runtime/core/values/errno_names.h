/* Linux's names for its error numbers, which x86 and ARM share. */
#ifndef SP_ERRNO_NAMES_H
#define SP_ERRNO_NAMES_H

#include "core/context.h"

/* The sign is ignored. An unknown number has the empty name. */
void sp_errno_name(struct sp_context *c, struct sp_buffer *name, s64 number);

#endif
