/* The locks that make a handler atomic with respect to the globals it uses. */
#ifndef SP_LOCK_H
#define SP_LOCK_H

#include "core/context.h"
#include "core/maps/spinlock.h"

/* A handler's claims end with a NULL lock. Every handler lists its locks in the same order. */
struct sp_claim {
	struct sp_lock *lock;
	enum sp_claim_mode mode;
};

/* Takes all, or none and marks the handler as skipped. The wait is bounded. */
void sp_claim_locks(struct sp_context *c, const struct sp_claim *claims);
void sp_release_locks(struct sp_context *c);

static inline void sp_lock(struct sp_context *c, const struct sp_claim *claims)
{
	if (!c->claims)
		sp_claim_locks(c, claims);
}

#endif
