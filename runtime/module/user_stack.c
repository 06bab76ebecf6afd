/* The current task's user stack, unwound where it lies. */
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/uprobes.h>

#include "module/absent_pages.h"
#include "module/arch.h"
#include "module/compat.h"
#include "module/event.h"
#include "module/user_images.h"
#include "core/backtrace.h"
#include "core/handler.h"
#include "core/past_code.h"

#define MOST_WARNINGS 16

struct user_frame {
	struct sp_unwinder unwinder;
	struct sp_context *c;
};

bool sp_read_stack(struct sp_unwinder *unwinder, u64 address, u32 size, u64 *value)
{
	struct sp_context *c = container_of(unwinder, struct user_frame, unwinder)->c;
	unsigned long from = address;

	return !copy_from_user_nofault(value, (const void __user *)from, size) ||
	       sp_copy_without_faulting(c, (char *)value, from, size);
}

bool sp_find_code(sp_unused struct sp_unwinder *unwinder, u64 address, struct sp_code *code)
{
	struct sp_mapping mapping;

	if (!sp_find_mapping(address, &mapping) || !(mapping.flags & VM_EXEC))
		return false;
	*code = (struct sp_code){
		mapping.start, mapping.end, sp_image_of(&mapping), sp_bias_of(&mapping),
		.is_file = mapping.object != SP_ANONYMOUS,
	};
	sp_remember_code(code);
	return true;
}

/* Only the task itself changes this list, and the newest call is first. */
u64 sp_replaced_return(sp_unused struct sp_unwinder *unwinder, u64 stack_pointer)
{
#ifdef CONFIG_UPROBES
	struct return_instance *next = current->utask ? current->utask->return_instances : NULL;
	struct return_instance call;

	for (int i = 0; i < MAX_URETPROBE_DEPTH; i++, next = call.next) {
		if (!next || copy_from_kernel_nofault(&call, next, sizeof(call)))
			break;
		if (call.stack == stack_pointer)
			return call.orig_ret_vaddr;
	}
#endif
	return 0;
}

/* Until exec has loaded the new program, the registers are still those of the old one. */
static bool has_user_stack(const struct sp_context *c)
{
	return !c->is_phase && sp_task(c) == current && !(current->flags & PF_KTHREAD) &&
	       current->mm && current->mm->start_code && instruction_pointer(task_pt_regs(current));
}

static bool is_first_warning(const void *file)
{
	static const void *warned[MOST_WARNINGS];

	for (int i = 0; i < MOST_WARNINGS; i++) {
		const void *other = READ_ONCE(warned[i]) ?: cmpxchg(&warned[i], NULL, file);

		if (!other || other == file)
			return !other;
	}
	return false;
}

static void warn_of_missing_image(struct sp_context *c, unsigned long address)
{
	struct sp_mapping mapping;

	if (!sp_find_mapping(address, &mapping) || mapping.object != SP_OTHER_FILE ||
	    !is_first_warning(sp_inode_of(&mapping)))
		return;
	sp_mapping_name(&mapping, c->message);
	sp_append(c->message, SP_LITERAL(" ends a backtrace, as the script has no tables for it; "
					 "name it with -d, or try --ldd"));
	sp_warn(c, sp_view(c->message));
}

void sp_walk_user_stack(struct sp_walk *walk)
{
	const struct sp_user_origin *origin = walk->origin;
	struct sp_context *c = walk->c;
	bool is_at_return = !origin && c->registers && c->in_user_space && c->is_return;
	struct user_frame frame;
	struct sp_unwinder *at = &frame.unwinder;

	if (!has_user_stack(c))
		return;
	frame.c = c;
	at->address_mask = ~0UL;
	at->follows_call = is_at_return;
	at->pc = origin ? (unsigned long)origin->pc : instruction_pointer(task_pt_regs(current));
	at->pc &= ~SP_MODE_BITS;
	sp_take_user_registers(at, task_pt_regs(current));
	if (origin)
		sp_take_user_frame(at, origin);

	sp_start_unwinding(at);
	do {
		walk->image = at->code.image;
		walk->bias = at->code.bias;
		if (!walk->visit(walk, at->pc, at->follows_call))
			return;
		if (!at->code.image && at->code.is_file)
			warn_of_missing_image(c, at->pc - at->follows_call);
	} while (sp_unwind(at));
}
