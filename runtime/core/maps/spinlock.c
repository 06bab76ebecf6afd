#include "core/platform.h"
#include "core/session.h"
#include "core/maps/spinlock.h"

#define WRITER (-1)

static int peek(const int *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void add(int *word, int change)
{
	int seen;

	do
		seen = peek(word);
	while (!sp_platform_exchange_if(word, seen, seen + change));
}

void sp_release_lock(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot)
{
	if (mode == SP_WRITE)
		__atomic_store_n(&lock->holders, 0, __ATOMIC_RELEASE);
	else if (mode == SP_ACCUMULATE)
		__atomic_store_n(&lock->cpu_slots[cpu_slot].taken, 0, __ATOMIC_RELEASE);
	else
		add(&lock->holders, -1);
}

static sp_always_inline bool try_take(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot)
{
	int holders;

	if (mode == SP_WRITE)
		return sp_platform_exchange_if(&lock->holders, 0, WRITER);
	if (mode == SP_READ) {
		holders = peek(&lock->holders);
		return holders != WRITER && sp_platform_exchange_if(&lock->holders, holders, holders + 1);
	}

	/* Each side raises its own flag and then looks at the other's, so one of them yields. */
	sp_platform_exchange_if(&lock->cpu_slots[cpu_slot].taken, 0, 1);
	if (peek(&lock->holders) != WRITER)
		return true;
	sp_release_lock(lock, mode, cpu_slot);
	return false;
}

/* Most locks are held for less than a microsecond, so poll at that rate. */
static bool keep_trying(u32 *tries)
{
	if (++*tries > sp_limits.maxtrylock * sp_limits.trylockdelay)
		return false;
	sp_platform_delay_us(1);
	return true;
}

/* Those who were waiting get the first try. Otherwise one busy CPU could keep the lock for ever. */
static sp_noinline bool wait_and_take(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot)
{
	u32 tries = 0;
	bool is_taken;

	if (peek(&lock->waiters))
		keep_trying(&tries);
	if (try_take(lock, mode, cpu_slot))
		return true;
	add(&lock->waiters, 1);
	do
		is_taken = try_take(lock, mode, cpu_slot);
	while (!is_taken && keep_trying(&tries));
	add(&lock->waiters, -1);
	return is_taken;
}

static sp_noinline bool wait_for_accumulators(struct sp_lock *lock)
{
	u32 tries = 0;

	for (u32 cpu_slot = 0; cpu_slot < sp_session.cpu_slots; cpu_slot++) {
		while (peek(&lock->cpu_slots[cpu_slot].taken)) {
			if (!keep_trying(&tries)) {
				sp_release_lock(lock, SP_WRITE, cpu_slot);
				return false;
			}
		}
	}
	return true;
}

bool sp_take_lock(struct sp_lock *lock, enum sp_claim_mode mode, u32 cpu_slot)
{
	bool is_free = !__atomic_load_n(&lock->waiters, __ATOMIC_RELAXED) && try_take(lock, mode,
										      cpu_slot);

	if (sp_unlikely(!is_free) && !wait_and_take(lock, mode, cpu_slot))
		return false;
	return mode != SP_WRITE || !lock->cpu_slots || wait_for_accumulators(lock);
}
