#include "core/syscalls/decode.h"
#include "core/values/buffer.h"

static struct sp_str name_of(const struct sp_syscall_names *names, u64 number)
{
	return sp_c_string(number < names->count ? names->text + names->offsets[number] : "");
}

void sp_syscall_name(sp_unused struct sp_context *c, struct sp_buffer *name, s64 number, s64 abi)
{
	struct sp_str known = name_of(&sp_syscall_names[abi], number);

	sp_assign(name, known.length ? known : SP_LITERAL("unknown"));
}

s64 sp_syscall_number(sp_unused struct sp_context *c, struct sp_str name, s64 abi)
{
	for (u32 number = 0; name.length && number < sp_syscall_names[abi].count; number++)
		if (sp_equal(name, name_of(&sp_syscall_names[abi], number)))
			return number;
	return -1;
}
