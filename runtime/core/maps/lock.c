#include "core/maps/lock.h"

void sp_claim_locks(struct sp_context *c, const struct sp_claim *claims)
{
	for (const struct sp_claim *claim = claims; claim->lock; claim++) {
		if (sp_unlikely(!sp_take_lock(claim->lock, claim->mode, c->cpu_slot))) {
			while (claim-- != claims)
				sp_release_lock(claim->lock, claim->mode, c->cpu_slot);
			c->failure = SP_SKIPPED;
			return;
		}
	}
	c->claims = claims;
}

void sp_release_locks(struct sp_context *c)
{
	for (const struct sp_claim *claim = c->claims; claim->lock; claim++)
		sp_release_lock(claim->lock, claim->mode, c->cpu_slot);
	c->claims = NULL;
}
