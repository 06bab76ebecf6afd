/* What a thread does at a trap. All of this may sleep. */
#include <linux/sched/signal.h>

#include "module/arch/arch.h"
#include "module/traps/catcher.h"
#include "module/traps/code_cursor.h"
#include "module/traps/slots.h"
#include "module/traps/steps.h"
#include "module/traps/trap.h"
#include "module/user/site_processes.h"
#include "module/user/user_frame.h"

void (*sp_on_trapped_return)(struct pt_regs *registers);

/* A processor may trap an undefined instruction in an IT block, though its condition fails. */
static bool is_skipped(const struct pt_regs *registers)
{
	u32 status = sp_status(registers);

	return unlikely(status & SP_IT_STATE) && !sp_condition_holds(sp_it_condition(status), status);
}

static void fire(const struct sp_trap *trap, struct pt_regs *registers)
{
	const struct sp_user_site *site = trap->site;
	u32 condition = trap->displaced->condition;

	if (!site) {
		sp_on_trapped_return(registers);
		return;
	}
	if (!sp_fires_here(site, trap->process))
		return;
	if (condition != SP_ALWAYS && site->if_executed && !sp_condition_holds(condition, sp_status(registers)))
		return;
	if (site->on_hit)
		site->on_hit(site, registers);
	else
		sp_fire_at(site, registers);
}

void sp_serve_hit(struct sp_hit *hit)
{
	const struct sp_trap *trap = sp_first_trap(hit->inode, hit->offset);

	if (!trap || !(hit->runs & trap->file->run))
		return;
	hit->runs &= ~trap->file->run;
	hit->displaced = trap->displaced;
	if (is_skipped(hit->registers))
		return;
	sp_complete_arm32_registers(hit->registers);
	for (; trap; trap = sp_next_trap(trap))
		if (!READ_ONCE(trap->is_retired))
			fire(trap, hit->registers);
}

/* With no slot, the instruction can only run where it belongs. */
static noinline void give_up(u32 address, const struct sp_displaced *displaced)
{
	struct sp_code_cursor cursor = { current->mm };
	u32 size = sp_trap_size(displaced->is_thumb), bits;

	if (fatal_signal_pending(current))
		return;
	atomic_inc(&sp_lost_traps);
	mmap_write_lock(cursor.mm);
	if (sp_read_code(&cursor, address, size, &bits) && sp_runs_of(bits, displaced->is_thumb))
		sp_write_code(&cursor, address, size, displaced->original);
	sp_finish_code(&cursor);
	mmap_write_unlock(cursor.mm);
}

void sp_resume(const struct sp_hit *hit)
{
	const struct sp_displaced *displaced = hit->displaced;
	struct pt_regs *registers = hit->registers;
	u32 address = instruction_pointer(registers), slot;

	if (is_skipped(registers)) {
		sp_status(registers) &= ~SP_IT_STATE;
		instruction_pointer_set(registers, address + displaced->size);
	} else if (!displaced->word_count) {
		sp_simulate(displaced, registers);
	} else if ((slot = sp_slot_for(address, displaced))) {
		instruction_pointer_set(registers, slot);
	} else {
		give_up(address, displaced);
	}
}
