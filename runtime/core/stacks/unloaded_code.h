/*
 * Where the backtraces of this run have found code. A report can then name their addresses when
 * the process is gone, as long as no two processes had different things there.
 */
#ifndef SP_UNLOADED_CODE_H
#define SP_UNLOADED_CODE_H

#include "core/stacks/names.h"
#include "core/stacks/unwind.h"

/* Any number of CPUs may do these at once. */
void sp_remember_code(const struct sp_code *code);
void sp_name_in_past_code(struct sp_name *name);

#endif
