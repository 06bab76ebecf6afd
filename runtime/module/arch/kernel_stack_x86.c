/* The kernel's own unwinder, which has its ORC tables, is exported here. */
#include "module/stacks/kernel_stack.h"

#ifdef CONFIG_X86
#include <asm/unwind.h>

/* An endbr64 and a call to __fentry__ leave the stack as it is. */
#define ENTRY_PADDING 9

static void start_after_call(struct unwind_state *state, struct pt_regs *registers,
			     unsigned long ip, unsigned long sp, unsigned long bp)
{
	*registers = (struct pt_regs){ .ip = ip, .sp = sp, .bp = bp, .cs = __KERNEL_CS };
	unwind_start(state, current, registers, NULL);
}

/* `registers` must last as long as `state`. */
static void go_on(struct sp_walk *walk, struct unwind_state *state, struct pt_regs *registers)
{
	while (!unwind_done(state) && !unwind_error(state)) {
		unsigned long found = unwind_get_return_address(state), address, sp = 0;
		bool is_partial;

#ifdef CONFIG_UNWINDER_ORC
		sp = state->task == current ? state->sp : 0;
#endif
		address = found ? sp_returns_to(found, sp, 0) : 0;
		if (!address || !walk->visit(walk, address, !unwind_get_entry_regs(state, &is_partial)))
			return;
		if (address == found)
			unwind_next_frame(state);
		else
			start_after_call(state, registers, address, sp, (unsigned long)state->bp);
	}
}

void sp_walk_from_return(struct sp_walk *walk, const struct sp_kernel_call *call)
{
	struct unwind_state state;
	struct pt_regs registers;

	if (!call->returns_to || !walk->visit(walk, call->returns_to, true))
		return;
	start_after_call(&state, &registers, call->returns_to, call->sp, call->fp);
	go_on(walk, &state, &registers);
}

void sp_walk_from_registers(struct sp_walk *walk, const struct pt_regs *stopped)
{
	struct pt_regs registers = *stopped;
	struct unwind_state state;

	/* A kprobe reports the address after its breakpoint. */
	registers.ip -= walk->c->is_kprobe;
	if (!walk->visit(walk, registers.ip, false))
		return;
	if (!IS_ENABLED(CONFIG_UNWINDER_ORC) &&
	    sp_function_around(walk->c, registers.ip).offset <= ENTRY_PADDING) {
		struct sp_kernel_call call = { .sp = registers.sp + sizeof(long), .fp = registers.bp };

		call.returns_to = sp_returns_to(*(unsigned long *)registers.sp, call.sp, call.fp);
		sp_walk_from_return(walk, &call);
		return;
	}
	unwind_start(&state, current, &registers, NULL);
	go_on(walk, &state, &registers);
}

void sp_walk_from_task(struct sp_walk *walk, struct task_struct *task)
{
	struct unwind_state state;
	struct pt_regs registers;

	unwind_start(&state, task, NULL, NULL);
	go_on(walk, &state, &registers);
}

#endif
