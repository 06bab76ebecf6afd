/* Where a trap may go, for an address that a 32-bit ARM program is about to return to. */
#ifndef SP_AFTER_CALL_H
#define SP_AFTER_CALL_H

#include <linux/fs.h>

#include "module/sites.h"

/*
 * How far beyond `offset` the trap must go, with the instruction there in `found`. Otherwise
 * -EILSEQ if the compiler has put a trap there itself, since the call never returns; -ENOENT if there
 * is no safe place; or -ENOMEM if it is worth asking again.
 */
int sp_find_place_after_call(struct file *file, u32 offset, bool is_thumb, struct sp_displaced *found);

#endif
