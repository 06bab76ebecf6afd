/* The current task's user stack, unwound where it lies. */
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/uprobes.h>

#include "module/memory/absent_pages.h"
#include "module/arch/arch.h"
#include "module/compat/compat.h"
#include "module/event.h"
#include "module/stacks/user_images.h"
#include "core/stacks/backtrace.h"
#include "core/handler.h"
#include "core/stacks/unloaded_code.h"

#define MOST_WARNINGS 16

struct user_frame {
	struct sp_unwinder unwinder;
	struct sp_context *c;
	enum sp_machine machine;
	struct sp_code code;	/* around the unwinder's `pc` */
	struct sp_code last;	/* what it was before, which a trace often comes back to */
};

/* These and the next few functions are what core/stacks/unwind_step.h asks for. */
#define sp_unwind_context struct user_frame
#define sp_unwinder_of(frame) (&(frame)->unwinder)
#define sp_frame_machine(frame) ((frame)->machine)
#define sp_rule_place(rule, member) (((const struct sp_unwind_rule *)(rule))->member)
#define sp_is_in_file(frame) ((frame)->code.is_file)

static bool sp_load_value(struct user_frame *frame)
{
	u32 size = sp_conventions[frame->machine].word_size;
	u64 *value = &frame->unwinder.value;
	unsigned long from = *value;

	*value = 0;
	return !copy_from_user_nofault(value, (const void __user *)from, size) ||
	       sp_copy_without_faulting(frame->c, (char *)value, from, size);
}

static unsigned long sp_find_rule(const struct user_frame *frame)
{
	const struct sp_image *image = frame->code.image;
	/* A call that never returns may be the last thing in its function. */
	u64 address = frame->unwinder.pc - frame->unwinder.follows_call - frame->code.bias;
	u32 rows = image ? sp_count_up_to(image->row_starts, image->row_count, address - image->base) : 0;

	return rows ? (unsigned long)&image->rules[image->row_rules[rows - 1]] : 0;
}

static bool find_code(u64 address, struct sp_code *code)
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

static bool holds(const struct sp_code *code, u64 address)
{
	return address >= code->start && address < code->end;
}

static bool sp_enter_code(struct user_frame *frame, u64 address)
{
	struct sp_code next;

	if (holds(&frame->code, address))
		return true;
	next = frame->last;
	if (!holds(&next, address) && !find_code(address, &next))
		return false;
	frame->last = frame->code;
	frame->code = next;
	return true;
}

/* Only the task itself changes this list, and the newest call is first. */
static u64 sp_replaced_return(sp_unused struct user_frame *frame, u64 stack_pointer)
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

#include "core/stacks/unwind_step.h"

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
	sp_append(c->message, SP_LITERAL(" has no tables in this script, so backtraces may end or skip "
					 "callers there; name it with -d, or try --ldd"));
	sp_warn(c, sp_view(c->message));
}

/* Above a program's first frame there are only its arguments and its environment. */
static u64 top_of_user_stack(u64 pointer)
{
	u64 first_frame = current->mm->start_stack;
	struct sp_mapping stack;

	if (!sp_find_mapping(pointer, &stack))
		return 0;
	return first_frame >= pointer && first_frame < stack.end ? first_frame : stack.end;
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

	at->stored = at->floor = 0;
	frame.machine = sp_user_machine();
	frame.code = frame.last = (struct sp_code){ 0 };
	sp_enter_code(&frame, at->pc - at->follows_call);
	do {
		walk->image = frame.code.image;
		walk->bias = frame.code.bias;
		at->end = SP_TOO_DEEP;
		if (!walk->visit(walk, at->pc, at->follows_call))
			break;
		if (!frame.code.image && frame.code.is_file && !walk->end)
			warn_of_missing_image(c, at->pc - at->follows_call);
	} while (sp_unwind(&frame) || (!walk->end && sp_follow_frame_pointer(&frame)));

	if (walk->end) {
		sp_describe_end(&frame, walk->end);
		if (at->end == SP_STUCK)
			walk->end[1] = top_of_user_stack(walk->end[0]);
	}
}

s64 sp_user_register(struct sp_context *c, s64 number)
{
	struct sp_unwinder frame;

	if (!has_user_stack(c))
		return 0;
	if (number < 0)
		return instruction_pointer(task_pt_regs(current));
	sp_take_user_registers(&frame, task_pt_regs(current));
	return number < SP_MOST_REGISTERS && frame.known >> number & 1 ? frame.registers[number] : 0;
}
