/*
 * Traps on return addresses, in whatever file. The translator has not seen these instructions, so
 * they are either copied or carried out by steps.c. Each process gets one when it first needs it.
 */
#include <linux/file.h>
#include <linux/slab.h>

#include "module/arch/arch.h"
#include "module/compat/compat.h"
#include "module/traps/after_call.h"
#include "module/traps/catcher.h"
#include "module/traps/steps.h"
#include "module/traps/trap.h"
#include "module/user/return_addresses.h"

#define MOST_PLACES 65536

#define THUMB_NOP 0xbf00U

/* A return address. One that can take no trap is remembered too, with SP_NO_OFFSET. */
struct place {
	struct sp_trap trap;		/* the table frees this */
	struct sp_displaced displaced;
	u32 words[3];
	struct timespec64 ctime;	/* of the contents that were examined */
	struct place *next;
	const struct inode *inode;
	u32 offset;			/* of the return address, which the trap may lie beyond */
	bool is_dead_end;
};

static struct place *places[1 << 10];
static u32 place_count;
static DEFINE_MUTEX(lock);
static bool (*probe_other_address)(unsigned long address);

#define bucket_of(offset) places[((offset) >> 1) % ARRAY_SIZE(places)]

static struct place *find(struct inode *inode, u32 offset)
{
	struct timespec64 ctime = inode_get_ctime(inode);
	struct place *place = smp_load_acquire(&bucket_of(offset));

	while (place && (place->offset != offset || place->inode != inode))
		place = place->next;
	return place && timespec64_equal(&ctime, &place->ctime) ? place : NULL;
}

static void copy_instruction(struct place *place)
{
	struct sp_displaced *displaced = &place->displaced;

	place->words[0] = displaced->original | (displaced->size == 2 ? THUMB_NOP << 16 : 0);
	place->words[1] = displaced->is_thumb ? SP_THUMB_JUMP : SP_ARM_JUMP;
	place->words[2] = displaced->size + displaced->is_thumb;
	displaced->words = place->words;
	displaced->word_count = 3;
	displaced->address_count = 1;
}

/* It reads the file, since the process may have traps there. */
static struct place *examine(struct file *opened, u32 offset, bool is_thumb)
{
	struct sp_trapped_file *file = sp_trapped_file_for(opened, file_inode(opened));
	struct place *place = file && place_count < MOST_PLACES ? kzalloc(sizeof(*place), GFP_KERNEL) : NULL;
	int detour;

	if (!place)
		return NULL;
	place->inode = file->inode;
	place->offset = offset;
	place->ctime = inode_get_ctime(file->inode);
	detour = sp_find_place_after_call(opened, offset, is_thumb, &place->displaced);
	if (detour == -ENOMEM) {
		kfree(place);
		return NULL;
	}
	if (detour >= 0 && sp_mobility_of(&place->displaced) == SP_RUNS_ANYWHERE)
		copy_instruction(place);
	place->is_dead_end = detour == -EILSEQ;
	place->trap.displaced = &place->displaced;
	place->trap.offset = detour < 0 ? SP_NO_OFFSET : offset + detour;
	sp_add_trap(file, &place->trap);
	place->next = bucket_of(offset);
	smp_store_release(&bucket_of(offset), place);
	place_count++;
	return place;
}

static struct place *place_at(u32 address, bool is_thumb)
{
	struct place *place = NULL;
	struct file *file;
	u32 offset;

	mmap_read_lock(current->mm);
	file = sp_file_for_trap_at(address, &offset);
	if (file && !(place = find(file_inode(file), offset)))
		get_file(file);
	mmap_read_unlock(current->mm);
	if (place || !file)
		return place;
	if (!mutex_lock_killable(&lock)) {
		place = find(file_inode(file), offset) ?: examine(file, offset, is_thumb);
		mutex_unlock(&lock);
	}
	fput(file);
	return place;
}

static bool trap_return_address(unsigned long link)
{
	u32 address = link & ~1;
	const struct place *place;

	if (!sp_is_arm32_process())
		return probe_other_address(link);
	place = place_at(address, link & 1);
	if (!place || place->trap.offset == SP_NO_OFFSET)
		return place && place->is_dead_end;
	address += place->trap.offset - place->offset;
	if (sp_runs_at(address, link & 1) & place->trap.file->run || sp_place_trap_here(&place->trap, address))
		return true;
	/* Another tracer's uprobe may be there. */
	return IS_ENABLED(CONFIG_ARM) && !(link & 1) && probe_other_address(link);
}

static bool arm(void)
{
	sp_on_trapped_return = sp_at_return_address;
	probe_other_address = sp_probe_return_address;
	sp_probe_return_address = trap_return_address;
	return true;
}

static void disarm(void)
{
}

const struct sp_family sp_trapped_return_family = { .arm = arm, .disarm = disarm };
