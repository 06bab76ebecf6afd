/* core/stacks/backtrace.h for native handlers. They have no stack of their own, but name those of others. */
#include "core/stacks/backtrace.h"
#include "core/memory/memory.h"
#include "core/stacks/unloaded_code.h"
#include "loader/kernel/kernel_symbols.h"
#include "loader/loader.h"
#include "loader/kernel/stack_tables.h"

void sp_walk_kernel_stack(sp_unused struct sp_walk *walk)
{
}

void sp_walk_user_stack(sp_unused struct sp_walk *walk)
{
}

void sp_print_user_sample(sp_unused struct sp_context *c, struct sp_buffer *text)
{
	sp_truncate(text, 0);
}

s64 sp_user_register(sp_unused struct sp_context *c, sp_unused s64 number)
{
	return 0;
}

s64 sp_returning_from(sp_unused struct sp_context *c)
{
	return 0;
}

static void truncate_address(struct sp_name *name)
{
	if (sp_loader.word_size == 4 && (s64)name->address == (s32)name->address)
		name->address = (u32)name->address;
}

void sp_name_user_address(sp_unused struct sp_context *c, struct sp_name *name)
{
	truncate_address(name);
	take_seen_code();
	sp_name_in_past_code(name);
}

static void look_up(struct sp_name *name, bool follows_call)
{
	struct kernel_images images = kernel_images();

	*name = (struct sp_name){ .address = name->address, .follows_call = follows_call };
	while (images.count && images.items[images.count - 1].base > name->address - follows_call)
		images.count--;
	if (images.count)
		sp_name_in_image(&images.items[images.count - 1], 0, name);
	if (!name->symbol.length)
		name->module.length = 0;
}

void sp_name_kernel_address(struct sp_context *c, struct sp_name *name)
{
	bool follows_call = name->follows_call;
	u64 code;

	truncate_address(name);
	look_up(name, false);
	/* A call that never returns may be the last thing in its function. */
	if (follows_call && !name->offset &&
	    sp_copy_memory(c, SP_KERNEL, &code, name->address - sizeof(code), sizeof(code)) &&
	    sp_ends_in_call(sp_loader.machine, code))
		look_up(name, true);
}
