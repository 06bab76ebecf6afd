#include "core/values/buffer.h"
#include "core/memory/memory.h"
#include "core/memory/page_faults.h"

/*
 * Memory is read in aligned chunks, which never cross into a page that the data does not reach.
 * They go through the stack, because the hardening of user copies takes a lock for other memory.
 */
#define CHUNK 64
#define MAX_BYTES 1024

static u32 lesser(u64 left, u32 right)
{
	return left < right ? left : right;
}

void sp_fault(struct sp_context *c, const char *what, enum sp_space space, s64 address)
{
	sp_fail(c, "%s fault: cannot access %s memory at %p", SP_STRING(sp_c_string(what)),
		SP_STRING(sp_c_string(space == SP_USER ? "user" : "kernel")), SP_NUMBER(address));
}

static sp_cold void fail_to_read(struct sp_context *c, const char *what, enum sp_space space, s64 address)
{
	if (space != SP_USER || !c->absent_address) {
		sp_fault(c, what, space, address);
	} else if (c->may_restart) {
		c->failure = SP_RESTARTING;
	} else {
		sp_fail(c, "%s fault: cannot access user memory at %p: its page is not resident, and the "
			   "handler cannot wait for it here; " SP_ABSENT_PAGE_ADVICE,
			SP_STRING(sp_c_string(what)), SP_NUMBER(address));
		c->lacks_page = true;
	}
}

static s64 read_number(struct sp_context *c, enum sp_space space, s64 address, s64 size)
{
	u64 value = 0;

	if (!sp_copy_memory(c, space, &value, address, size < 1 ? 1 : lesser(size, sizeof(value))))
		fail_to_read(c, "read", space, address);
	return value;
}

static void read_run(struct sp_context *c, enum sp_space space, struct sp_buffer *buffer,
		     s64 address, u32 limit, bool stops_at_nul)
{
	u32 length = 0;

	while (length < limit) {
		u32 size = lesser(limit - length, CHUNK - ((address + length) & (CHUNK - 1)));
		char chunk[CHUNK];
		u32 kept = stops_at_nul ? 0 : size;

		if (!sp_copy_memory(c, space, chunk, address + length, size)) {
			fail_to_read(c, stops_at_nul ? "string copy" : "read", space, address + length);
			break;
		}
		while (kept < size && chunk[kept])
			kept++;
		__builtin_memcpy(buffer->text + length, chunk, kept);
		length += kept;
		if (kept < size)
			break;
	}
	sp_truncate(buffer, length);
}

static void read_string(struct sp_context *c, enum sp_space space, struct sp_buffer *string,
			s64 address, u64 limit)
{
	read_run(c, space, string, address, lesser(limit, sp_script.max_string - 1), true);
}

static void read_bytes(struct sp_context *c, enum sp_space space, struct sp_buffer *blob,
		       s64 address, s64 count)
{
	if (count < 0 || count > MAX_BYTES)
		sp_fail(c, "%d is too many bytes for a memory dump; take at most %d at a time",
			SP_NUMBER(count), SP_NUMBER(MAX_BYTES));
	else
		read_run(c, space, blob, address, count, false);
}

s64 sp_read_kernel(struct sp_context *c, s64 address, s64 size)
{
	return read_number(c, SP_KERNEL, address, size);
}

s64 sp_read_user(struct sp_context *c, s64 address, s64 size)
{
	return read_number(c, SP_USER, address, size);
}

void sp_kernel_string(struct sp_context *c, struct sp_buffer *string, s64 address, s64 limit)
{
	read_string(c, SP_KERNEL, string, address, limit);
}

void sp_user_string(struct sp_context *c, struct sp_buffer *string, s64 address, s64 limit)
{
	read_string(c, SP_USER, string, address, limit);
}

void sp_kernel_bytes(struct sp_context *c, struct sp_buffer *blob, s64 address, s64 count)
{
	read_bytes(c, SP_KERNEL, blob, address, count);
}

void sp_user_bytes(struct sp_context *c, struct sp_buffer *blob, s64 address, s64 count)
{
	read_bytes(c, SP_USER, blob, address, count);
}
