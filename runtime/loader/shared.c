/*
 * This stands in for core/lock.c. A timer's handler claims exactly the globals that it and an event
 * handler could disturb each other in, so claiming is the time to pull, and releasing to push.
 */
#include "core/handler.h"
#include "core/platform.h"
#include "loader/events.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/shared.h"
#include "loader/waiting.h"
#include "loader/words.h"

#define for_each_shared(global) \
	for (struct shared *global = globals; global < globals + sp_bpf_global_count; global++)

static struct shared *globals;
static bool are_shared;

static bool has_halves(const struct shared *global)
{
	return global->layout->sharing == SP_SHARED_HALVES;
}

/* These are pulled first and pushed last, since one is often the sign that other data is there. */
static bool is_word(const struct shared *global)
{
	return global->layout->sharing == SP_SHARED_WORD;
}

/* Only a claim on one of them swaps the halves, and it takes a lock to be claimed. */
static bool may_swap_halves(void)
{
	for_each_shared(global)
		if (has_halves(global) && global->own->lock)
			return sp_loader.runs_beside_events;
	return false;
}

static void size_array(struct shared *global, bool needs_second_half)
{
	for (u32 half = 0; half < 2; half++) {
		global->hashes[half] = (struct hash){ .layout = global->layout, .own = global->own->map,
						      .half = half };
		size_hash(&global->hashes[half], !half || needs_second_half);
	}
	resize_map(global->layout->roster, SP_ROSTER_SIZE(global->hashes->capacity));
}

void size_shared_globals(void)
{
	bool may_swap;

	globals = sp_platform_allocate(sp_bpf_global_count * sizeof(*globals));
	resize_map("sp_shelves", SP_SHELF_ENTRY(possible_cpus(), 0, 0, sp_bpf_shelf_count));
	for_each_shared(global) {
		global->layout = &sp_bpf_globals[global - globals];
		global->own = &sp_script.globals[global->layout->global];
	}
	may_swap = may_swap_halves();
	for_each_shared(global)
		if (is_array(global))
			size_array(global, may_swap);
}

static void push(struct shared *global)
{
	if (!has_halves(global))
		push_live(global);
	settle_event_failure(global->layout->location);
}

void open_shared_globals(void)
{
	for_each_shared(global) {
		open_hash(&global->hashes[0]);
		open_hash(&global->hashes[1]);
	}
}

void share_globals(void)
{
	start_growing();
	for_each_shared(global)
		push(global);
	are_shared = true;
}

bool report_overflow(u32 reason, u32 capacity)
{
	for_each_shared(global) {
		if (global->layout->overflow_reason == reason) {
			report_full_hash(&global->hashes[has_halves(global) && active_half()], capacity);
			return true;
		}
	}
	return false;
}

static void empty_halves(u32 half)
{
	for_each_shared(global) {
		if (has_halves(global))
			empty_half(global, half, are_shared);
		settle_event_failure(global->layout->location);
	}
}

void take_globals_back(void)
{
	if (!are_shared)
		return;
	are_shared = false;
	empty_halves(active_half());
	for_each_shared(global)
		if (!has_halves(global) && !global->layout->is_only_read)
			pull_live(global);
}

static bool must_exchange(const struct shared *global, const struct sp_claim *claims)
{
	for (; are_shared && claims->lock; claims++)
		if (claims->lock == global->own->lock)
			return claims->mode != SP_READ || !global->layout->is_only_read;
	return false;
}

/* A handler changes a live global at once, but sends its output only as it ends. */
static bool may_be_ahead_of_output(const struct sp_claim *claims)
{
	for_each_shared(global)
		if (!has_halves(global) && !global->layout->is_only_read && must_exchange(global, claims))
			return sp_loader.events_print;
	return false;
}

void sp_claim_locks(struct sp_context *c, const struct sp_claim *claims)
{
	bool needs_halves = false;

	c->claims = claims;
	for_each_shared(global) {
		needs_halves |= has_halves(global) && must_exchange(global, claims);
		if (is_word(global) && must_exchange(global, claims))
			pull_live(global);
	}
	if (needs_halves)
		empty_halves(swap_halves());
	for_each_shared(global)
		if (global->layout->sharing == SP_SHARED_LIVE && must_exchange(global, claims))
			pull_live(global);

	/* What led to these values is printed before they are. An error may be among it. */
	if (may_be_ahead_of_output(claims))
		wait_for_handlers();
	if (are_shared)
		take_records();
	if (are_shared && sp_session.stopping)
		c->failure = SP_ABORTED;
}

void sp_release_locks(struct sp_context *c)
{
	for_each_shared(global)
		if (!is_word(global) && must_exchange(global, c->claims))
			push(global);
	for_each_shared(global)
		if (is_word(global) && must_exchange(global, c->claims))
			push(global);
	c->claims = NULL;
}
