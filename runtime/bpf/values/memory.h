/* The memory of the probed code. A bad address is a script error. */
#ifndef SP_BPF_MEMORY_H
#define SP_BPF_MEMORY_H

#include "bpf/values/idle_pages.h"

#define SP_MAX_BYTES 1024

/* On a 32-bit kernel, an address may come zero-extended or sign-extended, but no other way. */
sp_inline bool sp_is_address(s64 address)
{
	return SP_WORD_SIZE == 8 || address == (s32)address || address == (u32)address;
}

sp_inline bool sp_read(struct sp_scratch *c, bool in_user_space, void *to, u64 size, s64 address)
{
	return sp_has_copied(c, in_user_space ? bpf_probe_read_user(to, size, sp_untagged(address)) :
						bpf_probe_read_kernel(to, size, address));
}

sp_inline s64 sp_read_number(struct sp_scratch *c, bool in_user_space, s64 address, s64 size)
{
	c->word = 0;
	if (!sp_is_address(address) ||
	    !(sp_read(c, in_user_space, &c->word, sp_masked((size - 1) & 7, 7) + 1, address) ||
	      (in_user_space && sp_read_idle_number(c, size, sp_untagged(address)))))
		sp_fail(c, in_user_space ? SP_USER_READ_FAULT : SP_KERNEL_READ_FAULT, address);
	return c->word;
}

#define sp_read_kernel(c, address, size) sp_read_number(c, false, address, size)
#define sp_read_user(c, address, size) sp_read_number(c, true, address, size)

/* Returns the length, or a negative number. */
sp_inline s64 sp_copy_string(struct sp_scratch *c, bool in_user_space, u64 to, s64 address, u64 limit)
{
	char *text = sp_text(c, to)->text;
	u64 size = sp_length_in_range(limit) + 1;
	int copied = in_user_space ? bpf_probe_read_user_str(text, size, sp_untagged(address)) :
				     bpf_probe_read_kernel_str(text, size, address);

	/* Many kernels leave the NUL of an empty user string out of the count. */
	if (!copied)
		return 0;
	if (sp_note_faults(c, copied, true) > 0 || (__builtin_constant_p(limit) && limit == SP_MAX_STRING - 1))
		return (s64)copied - 1;
	/* The helper looks at one byte more than it keeps, and that one may be out of reach. */
	if (!sp_read(c, in_user_space, text, sp_length_in_range(limit), address))
		return -1;
	return limit;
}

sp_inline void sp_read_string(struct sp_scratch *c, bool in_user_space, u64 to, s64 address, u64 limit)
{
	s64 length;

	limit ^= (limit ^ (SP_MAX_STRING - 1)) & sp_below_mask(SP_MAX_STRING - 1, limit);
	length = sp_is_address(address) ? sp_copy_string(c, in_user_space, to, address, limit) : -1;
	if (length < 0 && in_user_space && sp_is_address(address))
		length = sp_read_idle_string(c, sp_text(c, to)->text, limit, sp_untagged(address));
	if (length < 0)
		sp_fail(c, in_user_space ? SP_USER_STRING_FAULT : SP_KERNEL_STRING_FAULT, address);
	else
		sp_truncate(c, to, length);
}

#define sp_kernel_string(c, to, address, limit) sp_read_string(c, false, to, address, limit)
#define sp_user_string(c, to, address, limit) sp_read_string(c, true, to, address, limit)

sp_inline void sp_read_bytes(struct sp_scratch *c, bool in_user_space, u64 to, s64 address, u64 count)
{
	if (!sp_is_address(address) ||
	    !(sp_read(c, in_user_space, sp_text(c, to)->text, sp_length_in_range(count), address) ||
	      (in_user_space && sp_read_idle_bytes(c, sp_text(c, to)->text, count, sp_untagged(address)) == count)))
		sp_fail(c, in_user_space ? SP_USER_READ_FAULT : SP_KERNEL_READ_FAULT, address);
	else
		sp_truncate(c, to, count);
}

sp_inline void sp_dump(struct sp_scratch *c, bool in_user_space, u64 to, s64 address, u64 count)
{
	if (count > SP_MAX_BYTES)
		sp_fail(c, SP_TOO_MANY_BYTES, count);
	else
		sp_read_bytes(c, in_user_space, to, address, count);
}

#define sp_kernel_bytes(c, to, address, count) sp_dump(c, false, to, address, count)
#define sp_user_bytes(c, to, address, count) sp_dump(c, true, to, address, count)

#endif
