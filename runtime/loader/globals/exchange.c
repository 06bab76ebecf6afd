/*
 * This stands in for core/maps/lock.c, and gives a native handler its place among the event handlers.
 * See enum sp_bpf_exchange_kind.
 */
#include "core/handler.h"
#include "loader/events.h"
#include "loader/globals/shared.h"
#include "loader/words.h"

#define for_each_exchange(exchange, c)								\
	for (const struct sp_bpf_exchange *exchange = sp_bpf_exchanges;				\
	     exchange < sp_bpf_exchanges + sp_bpf_exchange_count; exchange++)			\
		if (&sp_script.sites[exchange->site] == (c)->site)

/* From the claim to the release, unless the handler runs alone or its guard is 0. */
static bool is_exchanging;

static struct shared *global_of(const struct sp_bpf_exchange *exchange)
{
	return &shared_globals[exchange->global];
}

/* Fills the idle half, and returns the bit of the views that must change as the handler starts. */
static u32 prepare(const struct sp_bpf_exchange *exchange)
{
	struct shared *global = global_of(exchange);
	u32 idle = !active_half_of(global);

	switch (exchange->kind) {
	case SP_EXCHANGE_COLLECT:
	case SP_EXCHANGE_GUARD:
		break;
	case SP_EXCHANGE_COPY:
		match_capacity(&global->hashes[idle], &global->hashes[!idle]);
		write_word(SP_WORD_COPY_BEGAN, 0);
		return SP_VIEW_COPYING(global->layout->view_bit);
	case SP_EXCHANGE_RESET:
		preset_live(global, idle, exchange->number);
		break;
	case SP_EXCHANGE_ADVANCE:
		preset_live(global, idle, (u64)*global->own->number + exchange->number);
		break;
	case SP_EXCHANGE_PUBLISH:
		return 0;
	}
	return global->layout->view_bit;
}

static void copy_globals(const struct sp_context *c)
{
	u32 copying = 0;

	for_each_exchange(exchange, c) {
		if (exchange->kind == SP_EXCHANGE_COPY) {
			start_copy(global_of(exchange), active_half_of(global_of(exchange)));
			copying |= SP_VIEW_COPYING(global_of(exchange)->layout->view_bit);
		}
	}
	if (copying)
		switch_views(copying);
}

/* No event handler uses the idle half now. This leaves it empty. */
static void take_idle_half(const struct sp_bpf_exchange *exchange)
{
	struct shared *global = global_of(exchange);
	u32 idle = !active_half_of(global);

	global->has_failed_reset = false;
	if (global->layout->sharing == SP_SHARED_BUFFERED || exchange->kind == SP_EXCHANGE_PUBLISH)
		return;
	if (exchange->kind == SP_EXCHANGE_COPY)
		finish_copy(global, idle);
	else if (!global->layout->is_only_read)
		pull_live(global, idle);
	clear_live(global, idle);
	settle_event_failure(global->layout->location);
}

/* Puts the handler after the event handlers that have started, and before all later ones. */
static void take_turn(u32 bits)
{
	release_held_records();
	if (bits) {
		switch_views(bits | SP_VIEW_ODD_TICK);
		hold_later_records();
	}
	if (bits & SP_VIEW_HALF)
		collect_additions(!(active_views() & SP_VIEW_HALF));
	take_records();
}

static bool passes_guard(const struct sp_context *c)
{
	for_each_exchange(exchange, c) {
		const struct sp_global *count = global_of(exchange)->own;

		if (exchange->kind == SP_EXCHANGE_GUARD) {
			take_turn(SP_VIEW_HALF);
			return count->number ? *count->number != 0 : !!sp_map_find(count->map, NULL);
		}
	}
	return true;
}

void sp_claim_locks(struct sp_context *c, const struct sp_claim *claims)
{
	u32 bits = 0;

	c->claims = claims;
	is_exchanging = are_globals_shared && passes_guard(c);
	if (!is_exchanging)
		return;
	for_each_exchange(exchange, c)
		bits |= prepare(exchange);
	take_turn(bits);
	copy_globals(c);
	for_each_exchange(exchange, c)
		take_idle_half(exchange);
}

static void publish(const struct sp_context *c)
{
	u32 bits = 0;

	for_each_exchange(exchange, c) {
		struct shared *global = global_of(exchange);

		if (exchange->kind == SP_EXCHANGE_PUBLISH) {
			push_live(global, !active_half_of(global));
			settle_event_failure(global->layout->location);
			bits |= global->layout->view_bit;
		}
	}
	if (bits)
		switch_views(bits);
	for_each_exchange(exchange, c)
		if (exchange->kind == SP_EXCHANGE_PUBLISH)
			clear_live(global_of(exchange), !active_half_of(global_of(exchange)));
}

void sp_release_locks(struct sp_context *c)
{
	if (is_exchanging && c->failure)
		for_each_exchange(exchange, c)
			global_of(exchange)->has_failed_reset = exchange->kind == SP_EXCHANGE_RESET;
	if (is_exchanging && !c->failure)
		publish(c);
	release_held_records();
	c->claims = NULL;
}
