#include "core/values/errno_names.h"

#include "core/values/arithmetic.h"
#include "core/values/buffer.h"
#include "core/values/errno_table.h"

void sp_errno_name(sp_unused struct sp_context *c, struct sp_buffer *name, s64 number)
{
	u64 error = sp_magnitude(number), row = sp_errno_row(error);

	sp_assign(name, sp_c_string(row < SP_ERRNO_COUNT ? sp_errno_names[row] : ""));
}
