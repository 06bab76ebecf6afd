/* The running kernel names its own addresses, and those of all its modules. */
#include <linux/hash.h>
#include <linux/kernel.h>

#include "module/memory/access.h"
#include "module/stacks/kernel_stack.h"

#define REMEMBERED_BITS 8

/* It writes NAME+0xOFFSET/0xSIZE, and then [MODULE] if there is one. */
static void look_up(struct sp_context *c, struct sp_name *name, bool follows_call)
{
	char *text = c->message->text, *plus, *bracket;

	snprintf(text, sp_message_size(), follows_call ? "%pB" : "%pS",
		 (void *)(unsigned long)name->address);
	plus = strchr(text, '+');
	name->symbol.length = name->module.length = 0;
	if (!plus)
		return;
	name->symbol = (struct sp_str){ text, plus - text };
	name->offset = simple_strtoul(plus + 1, &plus, 16);
	name->size = *plus ? simple_strtoul(plus + 1, &plus, 16) : 0;
	bracket = strchr(plus, '[');
	name->module = bracket ? (struct sp_str){ bracket + 1, strcspn(bracket + 1, "]") } :
				 SP_LITERAL("kernel");
}

void sp_name_kernel_address(struct sp_context *c, struct sp_name *name)
{
	if (!sp_is_address(name->address))
		return;
	name->address = (unsigned long)name->address;
	look_up(c, name, false);
	/* A call that never returns may be the last thing in its function. */
	if (name->follows_call && !name->offset &&
	    sp_ends_in_call(SP_KERNEL_MACHINE, sp_code_before(name->address)))
		look_up(c, name, true);
}

/*
 * The kernel takes thousands of instructions to say, and a probe asks the same at each hit. Slots are
 * written without a lock, and one that is torn fails its check. A module's code may be replaced.
 */
struct sp_function sp_function_around(struct sp_context *c, unsigned long address)
{
	static struct slot { u64 extent, check; } slots[1 << REMEMBERED_BITS];
	struct slot *slot = &slots[hash_long(address, REMEMBERED_BITS)];
	struct sp_name name = { .address = address };
	u64 extent = READ_ONCE(slot->extent);

	if (READ_ONCE(slot->check) == address + extent * GOLDEN_RATIO_64)
		return (struct sp_function){ extent, extent >> 32 };
	look_up(c, &name, false);
	if (sp_equal(name.module, SP_LITERAL("kernel"))) {
		extent = name.offset | name.size << 32;
		WRITE_ONCE(slot->extent, extent);
		WRITE_ONCE(slot->check, address + extent * GOLDEN_RATIO_64);
	}
	return (struct sp_function){ name.offset, name.size };
}
