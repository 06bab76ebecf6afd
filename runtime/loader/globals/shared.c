#include "core/platform.h"
#include "loader/events.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/globals/shared.h"

#define for_each_shared(global) \
	for (struct shared *global = shared_globals; global < shared_globals + sp_bpf_global_count; global++)

struct shared *shared_globals;
bool are_globals_shared;

static bool is_only_added_to(const struct shared *global)
{
	return global->layout->sharing == SP_SHARED_BUFFERED;
}

u32 active_half_of(const struct shared *global)
{
	return !!(active_views() & global->layout->view_bit);
}

static bool is_ever_switched(u32 view_bit)
{
	for (u32 i = 0; i < sp_bpf_exchange_count; i++)
		if (sp_bpf_globals[sp_bpf_exchanges[i].global].view_bit == view_bit)
			return true;
	return false;
}

static void size_array(struct shared *global, bool needs_second_half)
{
	for (u32 half = 0; half < 2; half++) {
		global->hashes[half] = (struct hash){ .layout = global->layout, .own = global->own->map,
						      .half = half };
		size_hash(&global->hashes[half], !half || needs_second_half);
	}
	resize_map(global->layout->key_index,
		   SP_KEY_INDEX_SIZE(global->hashes->capacity, 1 + needs_second_half));
}

void size_shared_globals(void)
{
	shared_globals = sp_platform_allocate(sp_bpf_global_count * sizeof(*shared_globals));
	resize_map("sp_key_caches", SP_KEY_CACHE_ENTRY(possible_cpus(), 0, 0, sp_bpf_key_cache_count));
	for_each_shared(global) {
		global->layout = &sp_bpf_globals[global - shared_globals];
		global->own = &sp_script.globals[global->layout->global];
		if (is_array(global))
			size_array(global, is_ever_switched(global->layout->view_bit));
	}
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
	for_each_shared(global) {
		if (!is_only_added_to(global) && !global->layout->is_only_stored)
			push_live(global, 0);
		settle_event_failure(global->layout->location);
	}
	are_globals_shared = true;
}

bool report_overflow(u32 reason, u32 capacity)
{
	for_each_shared(global) {
		if (global->layout->overflow_reason == reason) {
			report_full_hash(&global->hashes[active_half_of(global)], capacity);
			return true;
		}
	}
	return false;
}

void collect_additions(u32 half)
{
	for_each_shared(global) {
		if (is_only_added_to(global))
			empty_half(global, half, are_globals_shared);
		settle_event_failure(global->layout->location);
	}
}

/* If an error ended the run in a handler that was to reset it, what that had taken still counts. */
static bool is_behind_kernel(const struct shared *global)
{
	return !is_only_added_to(global) && !global->layout->is_only_read &&
	       !(global->has_failed_reset && sp_session.failed);
}

void take_globals_back(void)
{
	if (!are_globals_shared)
		return;
	are_globals_shared = false;
	collect_additions(active_views() & SP_VIEW_HALF);
	for_each_shared(global) {
		if (is_behind_kernel(global))
			pull_live(global, active_half_of(global));
		settle_event_failure(global->layout->location);
	}
}
