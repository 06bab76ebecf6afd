/* For `stapyrun --check`: traps in the runner's own code, which it runs on every processor. */
#include <linux/file.h>
#include <linux/slab.h>

#include "module/compat/compat.h"
#include "module/control.h"
#include "module/traps/catcher.h"
#include "module/traps/steps.h"
#include "module/traps/trap.h"
#include "core/session.h"

/* mov r8, r8, twice; and a jump to the next instruction. */
static const u32 words[] = { 0x46c046c0, SP_THUMB_JUMP, 3 };
static const struct sp_displaced nop = { 0x46c0, 2, true, SP_ALWAYS, ARRAY_SIZE(words), 1, words };

static enum { UNTRIED, REFUSED, CATCHING } state;
static struct sp_trap *placed;
static atomic_t hits;

static void count_hit(__always_unused struct pt_regs *registers)
{
	atomic_inc(&hits);
}

static bool place(u32 address)
{
	struct sp_trapped_file *file = NULL;
	struct file *opened;
	u32 offset;

	mmap_read_lock(current->mm);
	opened = sp_file_for_trap_at(address, &offset);
	if (opened)
		file = sp_trapped_file_for(opened, file_inode(opened));
	mmap_read_unlock(current->mm);
	placed = file ? kzalloc(sizeof(*placed), GFP_KERNEL) : NULL;
	if (!placed)
		return false;
	placed->offset = offset;
	placed->displaced = &nop;
	sp_add_trap(file, placed);
	return sp_place_trap_here(placed, address);
}

bool sp_try_trap(u32 address, u64 *count)
{
	if (state == UNTRIED) {
		sp_on_trapped_return = count_hit;
		state = sp_create_traps() ? CATCHING : REFUSED;
	}
	if (state == REFUSED)
		return false;
	if (placed) {
		WRITE_ONCE(placed->is_retired, true);
		sp_remove_retired_traps(placed->file);
		placed = NULL;
	}
	*count = atomic_xchg(&hits, 0);
	return !address || place(address) || sp_refuse(0, "the runner's code cannot take a trap");
}

void sp_end_trial(void)
{
	if (state != UNTRIED)
		sp_destroy_traps();
}
