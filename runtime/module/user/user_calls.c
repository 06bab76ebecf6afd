/* The probes of a site that keeps records of its calls: see core/sites/user_roles.h and module/probes/calls.h. */
#include "module/probes/calls.h"
#include "module/user/return_addresses.h"
#include "module/user/user_frame.h"
#include "module/user/user_returns.h"

/* A goroutine's stack moves, but the distance from its top stays. That is its second word. */
static unsigned long place_of_call(const struct sp_user_site *site, struct pt_regs *registers,
				   unsigned long stack)
{
	unsigned long goroutine = sp_goroutine(registers);

	if (!site->in_goroutine)
		return stack;
	return sp_place_in_goroutine(goroutine, sp_user_word(goroutine + sizeof(long)), stack);
}

/* While the function has no frame, this is where the stack pointer will be after its return. */
static unsigned long callers_stack(const struct sp_user_site *site, struct pt_regs *registers)
{
	return place_of_call(site, registers, user_stack_pointer(registers) + SP_RETURN_ADDRESS_SIZE);
}

/* The owner of a note must differ from that of the site's calls. */
static const void *noter(const struct sp_user_site *site)
{
	return (const char *)site->site + 1;
}

static bool take_reentry(const struct sp_user_site *site, struct pt_regs *registers)
{
	struct sp_call *note = sp_take_call(noter(site), callers_stack(site, registers));

	if (note)
		sp_free_call(note);
	return note;
}

void sp_on_reentry(const struct sp_user_site *site, struct pt_regs *registers)
{
	unsigned long stack = callers_stack(site, registers);
	struct sp_call *note = sp_take_call(noter(site), stack) ?: sp_new_call(noter(site), stack);

	if (note)
		sp_keep_call(note);
}

void sp_on_no_reentry(const struct sp_user_site *site, struct pt_regs *registers)
{
	take_reentry(site, registers);
}

void sp_on_hit_or_reentry(const struct sp_user_site *site, struct pt_regs *registers)
{
	if (!take_reentry(site, registers))
		sp_fire_at(site, registers);
}

static void leave(struct sp_call *call)
{
	call->has_left = true;
	/* The run may end while the thread waits. */
	if (!call->is_unseen && call->has_values && READ_ONCE(sp_session.running) &&
	    !sp_probe_return_address(call->return_address) && READ_ONCE(sp_session.running)) {
		call->is_unseen = true;
		sp_count_unseen_returns(call->owner, 1);
	}
}

void sp_on_call(const struct sp_user_site *site, struct pt_regs *registers)
{
	struct sp_frame frame = sp_user_frame_of(registers, sp_load_bias(site, registers));
	struct sp_call *call = sp_new_call(site->site, callers_stack(site, registers));

	if (!call)
		return;
	call->return_address = sp_user_return_address(registers);
	call->load_bias = frame.load_bias;
	if (site->shares_returns) {
		call->kept_registers = sp_kept_registers(registers);
		call->unwinds = *sp_unwinds();
	}
	frame.saved = call->saved;
	/* An incomplete call is recorded too, lest its return find an older one. */
	call->has_values = !site->entry.handler || sp_fire_entry(site->site, &site->entry, frame);
	if (site->leaves_at_once)
		leave(call);
	sp_begin_call(call);
}

void sp_on_call_or_reentry(const struct sp_user_site *site, struct pt_regs *registers)
{
	if (!take_reentry(site, registers))
		sp_on_call(site, registers);
}

static unsigned long returns_to(const struct sp_call *call)
{
	return call->return_address & ~SP_MODE_BITS;
}

static void end_call(struct sp_call *call, struct pt_regs *registers, bool has_returned)
{
	if (call->is_unseen)
		sp_count_unseen_returns(call->owner, -1);
	if (has_returned && call->has_values)
		sp_fire_return(call->owner, registers, call->load_bias, call->saved);
	sp_free_call(call);
}

/* An exception or a longjmp may have left the record, and another call have taken its place. */
static bool keeps_registers(const struct sp_call *call, struct pt_regs *registers)
{
	if (call->kept_registers == sp_kept_registers(registers))
		return true;
	/* Or else the code has a calling convention of its own. */
	if (call->unwinds == *sp_unwinds())
		sp_count_missed(1);
	return false;
}

void sp_on_recorded_return(const struct sp_user_site *site, struct pt_regs *registers)
{
	unsigned long load_bias = sp_load_bias(site, registers);
	struct sp_return_step step;
	struct sp_call *call;

	sp_step_return(&step, registers, site->popped);
	call = sp_take_call(site->site, place_of_call(site, registers, user_stack_pointer(registers)));
	if (call)
		end_call(call, registers, site->role == SP_RETURN ||
			 (sp_may_be_same_return(returns_to(call), instruction_pointer(registers)) &&
			  (site->in_goroutine || keeps_registers(call, registers))));
	else if (site->role == SP_RETURN && !site->entry.handler)
		sp_fire_return(site->site, registers, load_bias, NULL);
	sp_undo_return(&step, registers);
}

void sp_on_jump_out(const struct sp_user_site *site, struct pt_regs *registers)
{
	struct sp_call *call = sp_take_call(site->site, callers_stack(site, registers));

	if (!call)
		return;
	call->unwinds = *sp_unwinds();
	leave(call);
	sp_keep_call(call);
}

void sp_at_return_address(struct pt_regs *registers)
{
	struct sp_call *call;

	while ((call = sp_take_call(NULL, user_stack_pointer(registers)))) {
		bool has_unwound = call->unwinds != *sp_unwinds();

		end_call(call, registers,
			 sp_is_at_return_address(instruction_pointer(registers), returns_to(call)) &&
			 sp_has_just_returned(registers, call->return_address, has_unwound) &&
			 keeps_registers(call, registers));
		cond_resched();
	}
}

void sp_on_unwind(sp_unused const struct sp_user_site *site, sp_unused struct pt_regs *registers)
{
	++*sp_unwinds();
}
