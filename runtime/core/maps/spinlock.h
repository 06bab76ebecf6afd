/* One lock. Its holder waits for nothing else, since interrupts are masked in a module's handlers. */
#ifndef SP_SPINLOCK_H
#define SP_SPINLOCK_H

#include "core/types.h"

enum sp_claim_mode {
	SP_READ,
	SP_WRITE,
	SP_ACCUMULATE,	/* excludes only writers, and touches no cache line of another CPU */
};

struct sp_slot_flag {
	int taken;
} __attribute__((__aligned__(64)));

struct sp_lock {
	int holders;			/* readers, or -1 for a writer */
	int waiters;
	struct sp_slot_flag *cpu_slots;	/* accumulators; NULL unless it guards an aggregate */
};

/* False if it could not be had in MAXTRYLOCK times TRYLOCKDELAY microseconds. */
bool sp_take_lock(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot);
void sp_release_lock(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot);

#endif
