#include "core/lock.h"
#include "core/platform.h"
#include "core/session.h"

#define WRITER (-1)

bool sp_keep_trying(u32 *tries)
{
	/* Most locks are held for less than a microsecond, so poll at that rate. */
	if (++*tries > sp_limits.maxtrylock * sp_limits.trylockdelay)
		return false;
	sp_platform_delay_us(1);
	return true;
}

static int peek(const int *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static bool add_reader(struct sp_lock *lock, int change)
{
	int holders = peek(&lock->holders);

	return holders != WRITER &&
	       sp_platform_exchange_if(&lock->holders, holders, holders + change);
}

static void release(const struct sp_claim *claim, u32 lane)
{
	struct sp_lock *lock = claim->lock;

	if (claim->mode == SP_ACCUMULATE)
		__atomic_store_n(&lock->lanes[lane].taken, 0, __ATOMIC_RELEASE);
	else if (claim->mode == SP_WRITE)
		__atomic_store_n(&lock->holders, 0, __ATOMIC_RELEASE);
	else
		while (!add_reader(lock, -1))
			;
}

static bool try_take(const struct sp_claim *claim, u32 lane)
{
	struct sp_lock *lock = claim->lock;

	if (claim->mode == SP_READ)
		return add_reader(lock, 1);
	if (claim->mode == SP_WRITE)
		return sp_platform_exchange_if(&lock->holders, 0, WRITER);

	/* Each side raises its own flag and then looks at the other's, so one of them yields. */
	sp_platform_exchange_if(&lock->lanes[lane].taken, 0, 1);
	if (peek(&lock->holders) != WRITER)
		return true;
	release(claim, lane);
	return false;
}

static bool take(const struct sp_claim *claim, u32 lane)
{
	u32 tries = 0;

	while (!try_take(claim, lane))
		if (!sp_keep_trying(&tries))
			return false;
	if (claim->mode != SP_WRITE || !claim->lock->lanes)
		return true;

	for (u32 other = 0; other < sp_session.lanes; other++) {
		while (peek(&claim->lock->lanes[other].taken)) {
			if (!sp_keep_trying(&tries)) {
				release(claim, lane);
				return false;
			}
		}
	}
	return true;
}

void sp_claim_locks(struct sp_context *c, const struct sp_claim *claims)
{
	sp_platform_mask_interrupts(c);
	for (const struct sp_claim *claim = claims; claim->lock; claim++) {
		if (sp_unlikely(!take(claim, c->lane))) {
			while (claim != claims)
				release(--claim, c->lane);
			sp_platform_unmask_interrupts(c);
			c->failure = SP_SKIPPED;
			return;
		}
	}
	c->claims = claims;
}

void sp_release_locks(struct sp_context *c)
{
	for (const struct sp_claim *claim = c->claims; claim->lock; claim++)
		release(claim, c->lane);
	c->claims = NULL;
	sp_platform_unmask_interrupts(c);
}
