#include "core/values/buffer.h"
#include "core/handler.h"
#include "core/maps/lock.h"
#include "core/maps/order.h"
#include "core/output.h"
#include "core/platform.h"
#include "core/session.h"
#include "core/values/text_sink.h"

struct sp_session sp_session;

static u32 armed_families;

sp_cold bool sp_refuse_values(int error, const char *format, const union sp_value *values)
{
	struct sp_text_sink refusal = sp_text_sink(sp_session.refusal, SP_REFUSAL_SIZE);

	sp_format(&refusal.sink, format, values);
	sp_terminate(&refusal);
	sp_session.refusal_errno = error;
	return false;
}

static bool refuse_array(const struct sp_map *map)
{
	return sp_refuse(0, "there is not enough memory for the %d elements of '%s'; "
			    "make it smaller, or lower MAXSTRINGLEN",
			 SP_NUMBER(map->grows ? SP_INITIAL_CAPACITY : map->capacity),
			 SP_STRING(sp_c_string(map->name)));
}

sp_cold bool sp_create_globals(u32 cpu_slots)
{
	sp_session.cpu_slots = cpu_slots;
	for (u32 i = 0; i < sp_script.order_count; i++)
		sp_script.orders[i].rank = ++sp_script.orders[i].map->rank_count;
	for (u32 i = 0; i < sp_script.global_count; i++) {
		const struct sp_global *global = &sp_script.globals[i];

		if (!global->map)
			continue;
		if (!sp_map_create(global->map, cpu_slots))
			return refuse_array(global->map);
		if (global->lock && global->map->value_type == SP_AGGREGATES) {
			global->lock->cpu_slots =
				sp_platform_allocate(cpu_slots * sizeof(struct sp_slot_flag));
			if (!global->lock->cpu_slots)
				return refuse_array(global->map);
		}
	}
	if (!sp_script.is_timed)
		return true;
	sp_session.timings =
		sp_platform_allocate((u64)cpu_slots * sp_script.site_count * sizeof(struct sp_timing));
	return sp_session.timings || sp_refuse(0, "there is not enough memory for -t");
}

sp_cold void sp_destroy_globals(void)
{
	for (u32 i = 0; i < sp_script.global_count; i++) {
		const struct sp_global *global = &sp_script.globals[i];

		if (global->map)
			sp_map_destroy(global->map);
		if (global->lock)
			sp_platform_free(global->lock->cpu_slots);
	}
	sp_platform_free(sp_session.timings);
}

u64 sp_element_count(void)
{
	u64 count = 0;

	for (u32 i = 0; i < sp_script.global_count; i++) {
		const struct sp_map *map = sp_script.globals[i].map;

		if (map && *map->key_types)
			count += __atomic_load_n(&map->highest_used, __ATOMIC_RELAXED);
	}
	return count;
}

sp_cold bool sp_create_context(struct sp_context *c, u32 cpu_slot)
{
	u32 string = (sizeof(struct sp_buffer) + sp_message_size() + 7) & ~7U;
	u32 regex = (sp_script.regex_space + 7) & ~7U;
	u64 frames = sp_script.frame_space +
		     (u64)sp_script.recursive_frame_space * (sp_limits.maxnesting + 1);
	char *memory = sp_platform_allocate(2 * string + regex + frames + sp_staging_size());

	if (!memory)
		return sp_refuse(0, "there is not enough memory for the script's variables; "
				    "lower MAXSTRINGLEN or MAXNESTING");
	c->cpu_slot = cpu_slot;
	c->message = (void *)memory;
	c->tokens = (void *)(memory + string);
	c->regex_space = memory + 2 * string;
	c->frames = memory + 2 * string + regex;
	c->staging = (char *)c->frames + frames;
	return true;
}

void sp_destroy_context(struct sp_context *c)
{
	sp_platform_free(c->message);
}

sp_cold bool sp_arm(void)
{
	for (; armed_families < sp_script.family_count; armed_families++) {
		if (!sp_script.families[armed_families]->arm()) {
			sp_disarm();
			return false;
		}
	}
	return true;
}

sp_cold void sp_disarm(void)
{
	__atomic_store_n(&sp_session.running, false, __ATOMIC_RELEASE);
	__atomic_store_n(&sp_session.is_disarmed, true, __ATOMIC_RELEASE);
	while (armed_families)
		sp_script.families[--armed_families]->disarm();
}

void sp_request_stop(void)
{
	__atomic_store_n(&sp_session.running, false, __ATOMIC_RELEASE);
	__atomic_store_n(&sp_session.stopping, true, __ATOMIC_RELEASE);
	sp_platform_stopping();
}

void sp_add_timing(struct sp_context *c, u64 nanoseconds)
{
	struct sp_timing *timing =
		&sp_session.timings[c->cpu_slot * sp_script.site_count + (c->site - sp_script.sites)];

	if (!timing->hits++ || nanoseconds < timing->least_ns)
		timing->least_ns = nanoseconds;
	if (nanoseconds > timing->most_ns)
		timing->most_ns = nanoseconds;
	timing->total_ns += nanoseconds;
}

static void report_timing(struct sp_context *c, u32 site)
{
	struct sp_timing all = { .least_ns = -1ULL };

	for (u32 cpu_slot = 0; cpu_slot < sp_session.cpu_slots; cpu_slot++) {
		const struct sp_timing *one =
			&sp_session.timings[cpu_slot * sp_script.site_count + site];

		if (one->hits && one->least_ns < all.least_ns)
			all.least_ns = one->least_ns;
		if (one->most_ns > all.most_ns)
			all.most_ns = one->most_ns;
		all.hits += one->hits;
		all.total_ns += one->total_ns;
	}
	if (all.hits) {
		const union sp_value values[] = {
			SP_STRING(sp_c_string(sp_script.sites[site].point)), SP_NUMBER(all.hits),
			SP_NUMBER(all.least_ns), SP_NUMBER(all.total_ns), SP_NUMBER(all.most_ns),
		};

		sp_record(c, SP_RECORD_TIMING, "snnnn", values);
	}
}

/* What was gathered until a limit stopped the run is still worth having. */
static bool reports_despite_failure(void)
{
	for (u32 i = 0; i < sp_script.phase_count; i++)
		if (sp_script.phases[i].phase == SP_ERROR)
			return false;
	return sp_session.failed && !sp_session.has_erred;
}

static bool is_due(enum sp_phase phase)
{
	if (phase == SP_BEGIN)
		return !sp_session.stopping;
	if (phase == SP_END)
		return !sp_session.failed || reports_despite_failure();
	return sp_session.failed;
}

/* Tells whether it had any probe to run. */
static bool run_phase(struct sp_context *c, enum sp_phase phase)
{
	bool has_run = false;

	for (u32 i = 0; i < sp_script.phase_count && is_due(phase); i++) {
		const struct sp_site *site = sp_script.phases[i].site;
		u64 start;

		if (sp_script.phases[i].phase != phase)
			continue;
		start = sp_platform_now_ns();
		sp_run_non_event(c, site, sp_limits.maxaction_interruptible);
		if (sp_script.is_timed)
			sp_add_timing(c, sp_platform_now_ns() - start);
		has_run = true;
	}
	return has_run;
}

sp_cold void sp_begin(struct sp_context *c)
{
	run_phase(c, SP_BEGIN);
	if (sp_session.stopping)
		return;
	sp_session.has_run = true;
	__atomic_store_n(&sp_session.running, true, __ATOMIC_RELEASE);
	for (u32 i = 0; i < sp_script.family_count; i++)
		if (sp_script.families[i]->begin)
			sp_script.families[i]->begin();
	sp_record_started(c);
}

sp_cold void sp_end(struct sp_context *c)
{
	if (run_phase(c, SP_END) && reports_despite_failure())
		sp_warn(c, SP_LITERAL("a limit has stopped the run, so its report is partial"));
	run_phase(c, SP_ERROR);
	for (u32 site = 0; sp_script.is_timed && site < sp_script.site_count; site++)
		report_timing(c, site);
	sp_flush(c);
}
