#include <linux/hash.h>
#include <linux/kprobes.h>

#include "module/arch/arch.h"
#include "module/stacks/kernel_calls.h"
#include "core/stacks/backtrace.h"
#include "core/stacks/conventions.h"
#include "core/memory/registers.h"

#define SET_BITS 10
#define WAYS 4

/* Slots are written without a lock. One that is torn, or taken by another call, fails its check. */
static struct slot {
	unsigned long returns_to;
	unsigned long check;
} sets[1 << SET_BITS][WAYS];

static const char *const trampoline_names[] = { SP_TRAMPOLINE_NAMES };
static unsigned long trampolines[ARRAY_SIZE(trampoline_names)];

static struct slot *find(unsigned long key, unsigned long *returns_to)
{
	struct slot *set = sets[hash_long(key, SET_BITS)];

	for (struct slot *slot = set; slot < set + WAYS; slot++) {
		*returns_to = READ_ONCE(slot->returns_to);
		if (*returns_to && READ_ONCE(slot->check) == (key ^ *returns_to))
			return slot;
	}
	*returns_to = 0;
	return NULL;
}

unsigned long sp_returns_to(unsigned long address, unsigned long sp, unsigned long fp)
{
	for (u32 i = 0; i < ARRAY_SIZE(trampolines); i++)
		if (address == trampolines[i] && !find(sp_call_place(sp, fp), &address))
			return 0;
	return address;
}

s64 sp_real_return(sp_unused struct sp_context *c, s64 found, s64 sp, s64 fp,
		   sp_unused struct sp_str route)
{
	return sp_returns_to(sp_unsigned_address(found), sp, fp);
}

static void remember(unsigned long key, unsigned long returns_to)
{
	struct slot *set = sets[hash_long(key, SET_BITS)], *slot;
	unsigned long stale;

	slot = find(key, &stale);
	for (int way = 0; !slot; way++)
		if (way == WAYS - 1 || !READ_ONCE(set[way].returns_to))
			slot = &set[way];
	WRITE_ONCE(slot->returns_to, returns_to);
	WRITE_ONCE(slot->check, key ^ returns_to);
}

static void begin(struct sp_kernel_call *call, unsigned long function, struct pt_regs *registers)
{
	*call = (struct sp_kernel_call){
		function, sp_entry_return_address(registers),
		kernel_stack_pointer(registers) + SP_RETURN_ADDRESS_SIZE, sp_entry_frame_pointer(registers),
	};
	/* After a tail call, or under a second probe, the address has been replaced already. */
	call->returns_to = sp_returns_to(call->returns_to, call->sp, call->fp);
	remember(sp_call_place(call->sp, call->fp), call->returns_to);
}

static void end(const struct sp_kernel_call *call)
{
	unsigned long returns_to;
	struct slot *slot = find(sp_call_place(call->sp, call->fp), &returns_to);

	if (slot)
		WRITE_ONCE(slot->returns_to, 0);
}

s64 sp_returning_from(struct sp_context *c)
{
	return c->registers && c->is_kprobe && c->is_return ? sp_call_before(c->saved)->function : 0;
}

/* The trampolines are not exported. A kprobe learns the address of one, even as it is refused. */
static bool arm(void)
{
	static const struct sp_call_watcher watcher = { begin, end };

	sp_call_watcher = &watcher;
	for (u32 i = 0; i < ARRAY_SIZE(trampolines); i++) {
		struct kprobe probe = { .symbol_name = trampoline_names[i], .flags = KPROBE_FLAG_DISABLED };

		if (!register_kprobe(&probe))
			unregister_kprobe(&probe);
		trampolines[i] = (unsigned long)probe.addr;
	}
	return true;
}

static void disarm(void)
{
}

const struct sp_family sp_kernel_stack_family = { .arm = arm, .disarm = disarm };
