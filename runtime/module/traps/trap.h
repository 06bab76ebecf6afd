/*
 * The module's own breakpoints, for 32-bit ARM programs: see docs/internals/traps.md.
 *
 * A trap is an undefined instruction with a bit for each run that wants it, and the last run to
 * leave puts the original back. So nothing has to be remembered about any process.
 */
#ifndef SP_TRAP_H
#define SP_TRAP_H

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "module/sites.h"

#define SP_MOST_TRAPPING_RUNS 6
#define SP_NO_OFFSET U32_MAX
#define SP_ALL_RUNS ((1 << SP_MOST_TRAPPING_RUNS) - 1)

/* Only the first halfword of a wide Thumb instruction changes. These are undefined whatever follows. */
#define SP_NARROW_TRAP 0xde40
#define SP_WIDE_TRAP 0xf870
#define SP_ARM_TRAP 0xe7f540f0

/* ldr pc, with the word that follows. */
#define SP_THUMB_JUMP 0xf000f8dfU
#define SP_ARM_JUMP 0xe51ff004U

/* The bytes that a trap replaces. */
static inline u32 sp_trap_size(bool is_thumb)
{
	return is_thumb ? 2 : 4;
}

static inline u32 sp_trap_for(const struct sp_displaced *displaced, u32 runs)
{
	if (!displaced->is_thumb)
		return SP_ARM_TRAP | runs << 8;
	return displaced->size == 2 ? SP_NARROW_TRAP | runs : SP_WIDE_TRAP | (runs & 0xf) | runs >> 4 << 7;
}

/* 0 for an instruction that is no trap. */
static inline u32 sp_runs_of(u32 bits, bool is_thumb)
{
	if (!is_thumb)
		return (bits & ~(SP_ALL_RUNS << 8)) == SP_ARM_TRAP ? bits >> 8 & SP_ALL_RUNS : 0;
	if ((bits & ~SP_ALL_RUNS) == SP_NARROW_TRAP)
		return bits & SP_ALL_RUNS;
	return (bits & ~0x18f) == SP_WIDE_TRAP ? (bits & 0xf) | (bits >> 7 & 3) << 4 : 0;
}

/* In the current process. It may sleep. */
static inline u32 sp_runs_at(u32 address, bool is_thumb)
{
	u32 word;
	u16 half;

	if (is_thumb)
		return get_user(half, (u16 __user *)(unsigned long)address) ? 0 : sp_runs_of(half, true);
	return get_user(word, (u32 __user *)(unsigned long)address) ? 0 : sp_runs_of(word, false);
}

/* On ARMv7, the kernel's own has the condition of the instruction that it replaces. */
#define sp_is_uprobe_breakpoint(bits) (IS_ENABLED(CONFIG_ARM) && ((bits) & 0x0fffffff) == 0x07f001f9)

/* These and their traps stay until the run is over, and are read without a lock. */
struct sp_trapped_file {
	struct sp_trapped_file *next;
	struct file *file;
	struct inode *inode;
	struct sp_trap *traps;
	dev_t claim;
	u32 run;		/* this run's bit in the file's traps */
};

/* One reason for a trap. Those of one instruction are found in the order in which they must run. */
struct sp_trap {
	struct sp_trap *next_in_bucket, *next_in_file;
	const struct sp_trapped_file *file;
	u32 offset;
	bool is_retired;
	const struct sp_displaced *displaced;
	const struct sp_user_site *site;	/* NULL at a return address */
	struct pid *process;
};

extern struct sp_trap **sp_trap_buckets;
extern u32 sp_trap_bucket_mask;

static inline struct sp_trap **sp_trap_bucket(u32 offset)
{
	return &sp_trap_buckets[offset >> 1 & sp_trap_bucket_mask];
}

static inline const struct sp_trap *sp_matching_trap(const struct sp_trap *trap, const struct inode *inode,
						     u32 offset)
{
	while (trap && (trap->offset != offset || trap->file->inode != inode))
		trap = trap->next_in_bucket;
	return trap;
}

#define sp_first_trap(inode, offset) sp_matching_trap(READ_ONCE(*sp_trap_bucket(offset)), inode, offset)
#define sp_next_trap(trap) sp_matching_trap((trap)->next_in_bucket, (trap)->file->inode, (trap)->offset)

static inline bool sp_maps_privately(const struct vm_area_struct *area, const struct inode *inode)
{
	return area->vm_file && file_inode(area->vm_file) == inode &&
	       !(area->vm_flags & (VM_MAYSHARE | VM_HUGETLB));
}

/* As with uprobes, code that the process may be changing gets no traps. */
static inline bool sp_may_take_traps(const struct vm_area_struct *area, const struct inode *inode)
{
	return sp_maps_privately(area, inode) && (area->vm_flags & (VM_EXEC | VM_WRITE)) == VM_EXEC;
}

/* Where a mapping has that offset of its file, or 0. */
static inline unsigned long sp_address_in(const struct vm_area_struct *area, u32 offset)
{
	u64 distance = offset - ((u64)area->vm_pgoff << PAGE_SHIFT);

	return distance < area->vm_end - area->vm_start ? area->vm_start + distance : 0;
}

/* False after sp_refuse(). Whatever its result, the other undoes it, and stops the catcher. */
bool sp_create_traps(void);
void sp_destroy_traps(void);

/* NULL if other runs have all the file's bits, if there is no memory, or if the run is ending. */
struct sp_trapped_file *sp_trapped_file_for(struct file *file, struct inode *inode);
/* It will run before those that the instruction already has, and be given to kfree() in the end. */
void sp_add_trap(struct sp_trapped_file *file, struct sp_trap *trap);

/* The caller holds the process's mmap lock for writing. False if the trap could not be placed. */
struct sp_code_cursor;
bool sp_place_trap(struct sp_code_cursor *cursor, const struct sp_trap *trap, unsigned long address);
/* The same in the current process, whose lock it takes. */
bool sp_place_trap_here(const struct sp_trap *trap, u32 address);
/* The file that the current process has there, if that can take traps. The caller holds its mmap lock. */
struct file *sp_file_for_trap_at(u32 address, u32 *offset);
/* It changes before any trap is placed. */
extern atomic_t sp_trap_generation;

/* Takes out of every process those whose instruction has no other reason for one. */
void sp_remove_retired_traps(const struct sp_trapped_file *file);
/* Takes every trap out of every process, for good. */
void sp_withdraw_traps(void);

/* Those that could not be kept in a process. */
extern atomic_t sp_lost_traps;

void sp_end_trial(void);

#endif
