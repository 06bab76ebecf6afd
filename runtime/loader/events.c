#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/handler.h"
#include "core/platform.h"
#include "core/system.h"
#include "loader/output/buffers.h"
#include "loader/events.h"
#include "loader/kernel/kernel_image.h"
#include "loader/kernel/linear_map.h"
#include "loader/kernel/kernel_memory.h"
#include "loader/scratch.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "loader/globals/shared.h"
#include "loader/kernel/stack_tables.h"
#include "loader/handler_counts.h"
#include "loader/waiting.h"
#include "loader/words.h"
#include "runner/output/output.h"
#include "runner/report.h"
#include "runner/user/platform.h"

#define READ_INTERVAL_NS 20000000
#define REVIEW_INTERVAL_NS 1000000000
#define LEAST_BUFFER (sp_loader.events_print ? 128U << 10 : 64U << 10)
#define USUAL_BUFFER (2 << 20)

u64 wanted_buffer_size;
int records_descriptor = -1;
struct sp_context event_context;
struct sp_tally event_losses;
void (*take_return_address)(const struct sp_bpf_batch *batch);
void (*sweep_calls)(bool is_due);

static const struct buffer_kind *buffers;
static bool has_begun;
static u32 views;
static bool holds_records;
static char *held;
static size_t held_size, held_room;

void settle_event_failure(u32 location)
{
	event_context.location = location;
	sp_finish(&event_context);
}

static void raise_fault(const struct sp_bpf_fault *fault)
{
	if (!fault->reason || fault->reason >= sp_bpf_reason_count) {
		sp_error(&event_context, (struct sp_str){ fault->text, fault->length });
	} else if (!report_overflow(fault->reason, fault->number)) {
		sp_fail(&event_context, sp_bpf_reasons[fault->reason].format, SP_NUMBER(fault->number));
		event_context.is_at_limit = sp_bpf_reasons[fault->reason].is_limit;
	}
	borrowed_origin = &fault->origin;
	settle_event_failure(fault->location);
	borrowed_origin = NULL;
}

void hold_later_records(void)
{
	holds_records = true;
}

static void take_printed(const struct sp_bpf_batch *batch)
{
	bool is_later = (batch->kind == SP_BATCH_ODD_RECORDS) == !!(views & SP_VIEW_ODD_TICK);
	size_t size = sizeof(*batch) + batch->size;

	if (!holds_records || !is_later) {
		write_records((const char *)(batch + 1), batch->size);
		return;
	}
	if (held_size + size > held_room)
		held = grow(held, held_room = 2 * (held_size + size));
	memcpy(held + held_size, batch, size);
	held_size += size;
}

void release_held_records(void)
{
	struct sp_bpf_batch batch;

	for (size_t at = 0; at < held_size; at += sizeof(batch) + batch.size) {
		memcpy(&batch, held + at, sizeof(batch));
		write_records(held + at + sizeof(batch), batch.size);
	}
	held_size = 0;
	holds_records = false;
}

static void take_batch(const char *data, sp_unused size_t size)
{
	const struct sp_bpf_batch *batch = (const void *)data;

	/* After one error too many, handlers on other CPUs may still have been failing. */
	if (batch->kind == SP_BATCH_RECORDS || batch->kind == SP_BATCH_ODD_RECORDS)
		take_printed(batch);
	else if (batch->kind == SP_BATCH_RETURN_ADDRESS)
		take_return_address(batch);
	else if (!sp_session.failed)
		raise_fault((const void *)batch);
}

void take_records(void)
{
	if (buffers)
		buffers->drain(take_batch);
	if (has_begun && !sp_session.stopping && read_word(SP_WORD_STOPPED)) {
		event_exit_ns = read_word(SP_WORD_STOPPED);
		report_overload(&event_context);
		sp_request_stop();
	}
}

/* What a CPU dropped after its last batch has no later one to tell of it. */
static void take_records_and_drops(void)
{
	struct sp_origin origin = { .time = sp_platform_now_ns(), .probe = SP_UNKNOWN };
	u64 *dropped = wants_origins ? count_drops_by_cpu() : NULL;

	take_records();
	for (origin.cpu = 0; dropped && origin.cpu < possible_cpus(); origin.cpu++) {
		origin.dropped = dropped[origin.cpu];
		write_records_from(&origin, NULL, 0);
	}
	free(dropped);
}

void sp_platform_stopping(void)
{
	if (has_begun)
		write_word(SP_WORD_GATE, 0);
}

u32 active_views(void)
{
	return views;
}

void switch_views(u32 bits)
{
	views ^= bits;
	if (!sp_session.stopping && !read_word(SP_WORD_STOPPED))
		write_word(SP_WORD_GATE, 1 + views);
	/* That may have opened a gate which a handler had just closed. */
	if (read_word(SP_WORD_STOPPED))
		write_word(SP_WORD_GATE, 0);
	wait_for_handlers();
}

static void set_wall_clock(void)
{
	write_word(SP_WORD_WALL_CLOCK, sp_wall_clock_ns(NULL) - sp_platform_now_ns());
}

/* Each skip is settled as a module would, until there have been too many. */
static void review_skips(u64 skipped)
{
	if (skipped <= (u64)sp_session.skipped || skipped > __INT_MAX__)
		return;
	sp_session.skipped = skipped - 1;
	event_context.failure = SP_SKIPPED;
	settle_event_failure(SP_NO_LOCATION);
}

u64 tend_events(void)
{
	static u64 review_due_ns;

	if (!has_begun)
		return WAIT_FOR_EVER;
	take_records();
	if (sweep_calls)
		sweep_calls(sp_platform_now_ns() >= review_due_ns);
	if (sp_platform_now_ns() >= review_due_ns) {
		review_due_ns = sp_platform_now_ns() + REVIEW_INTERVAL_NS;
		take_records_and_drops();
		set_wall_clock();
		review_skips(count_losses().skipped);
	}
	/* Only a ring buffer lets a handler wake the runner for a single record. */
	if (sp_script.prints_on_events || buffers == &perf_buffer_kind)
		return READ_INTERVAL_NS;
	return REVIEW_INTERVAL_NS;
}

static u32 buffer_size(void)
{
	u64 affordable = (u64)sysconf(_SC_PHYS_PAGES) * page_size() / 128 / possible_cpus();
	u64 wanted = wanted_buffer_size;
	u32 size = page_size();

	if (!wanted && sp_script.prints_on_events)
		wanted = affordable < USUAL_BUFFER ? affordable : USUAL_BUFFER;
	while (size < wanted || size < LEAST_BUFFER)
		size *= 2;
	return size;
}

static void store_contents(const struct sp_bpf_contents *contents)
{
	struct bpf_map *map = find_map(contents->map);
	u32 size = bpf_map__value_size(map), left = contents->size;
	char *value = grow(NULL, size);

	for (u32 i = 0; i < bpf_map__max_entries(map) && left; i++) {
		u32 part = contents->is_repeated || left < size ? left : size;

		read_entry(bpf_map__fd(map), i, value);
		memcpy(value + contents->offset, contents->bytes + contents->size - left, part);
		write_entry(bpf_map__fd(map), i, value);
		left -= contents->is_repeated ? 0 : part;
	}
	free(value);
}

static bool arm(void)
{
	struct bpf_map *output;

	if (!sp_loader.needs_object)
		return true;
	open_object();
	size_shared_globals();
	reserve_kernel_tables();
	if (size_stack_tables)
		size_stack_tables();
	for (u32 i = 0; i < sp_script.family_count; i++)
		if (sp_script.families[i]->prepare)
			sp_script.families[i]->prepare();
	size_scratch();
	if ((output = find_map("sp_output"))) {
		bool is_ring = bpf_map__type(output) == MAP_TYPE_RING_BUFFER;

		buffers = is_ring ? &ring_buffer_kind : &perf_buffer_kind;
		buffers->prepare(output, buffer_size());
	}
	load_object();

	if (sp_attachment_count)
		open_words();
	open_shared_globals();
	if (buffers)
		records_descriptor = buffers->open(output);
	for (u32 i = 0; i < sp_bpf_contents_count; i++)
		store_contents(&sp_bpf_contents[i]);
	return sp_create_context(&event_context, 0);
}

static void begin(void)
{
	s64 zone_name = 0;

	if (!sp_attachment_count)
		return;
	memcpy(&zone_name, sp_timezone_name, strnlen(sp_timezone_name, sizeof(zone_name) - 1));
	write_word(SP_WORD_ZONE_NAME, zone_name);
	write_word(SP_WORD_SECONDS_EAST, sp_timezone_offset);
	write_word(SP_WORD_ERRORS_LEFT, sp_limits.maxerrors - sp_session.errors);
	write_word(SP_WORD_MAXACTION, sp_limits.maxaction);
	write_word(SP_WORD_LOCK_WAIT, 1000LL * sp_limits.maxtrylock * sp_limits.trylockdelay);
	write_word(SP_WORD_OVERLOAD_THRESHOLD, sp_limits.stp_overload_threshold);
	write_word(SP_WORD_OVERLOAD_INTERVAL, sp_limits.stp_overload_interval);
	write_word(SP_WORD_TELLS_ORIGINS, sp_session.tells_origins);
	write_word(SP_WORD_TARGET, sp_session.target);
	write_word(SP_WORD_RUNNER, sp_session.runner);
	write_word(SP_WORD_KERNEL_BIAS, kernel_bias);
	write_word(SP_WORD_KERNEL_ANCHOR, sp_loader.anchor_address + kernel_bias);
	if (buffers == &ring_buffer_kind)
		write_word(SP_WORD_WAKE_AT, bpf_map__max_entries(find_map("sp_output")) / 4);
	if (sp_loader.meets_idle_pages)
		describe_linear_map();
	set_wall_clock();
	share_globals();
	start_counting_misses();

	has_begun = true;
	write_word(SP_WORD_GATE, sp_session.stopping ? 0 : 1 + views);
}

static void raise_unsent_faults(u64 count)
{
	struct bpf_map *unsent = find_map("sp_unsent");
	struct sp_bpf_fault *last;

	if (!count || sp_script.suppresses_errors || sp_session.failed || !unsent)
		return;
	last = grow(NULL, lookup_size(unsent));
	read_entry(bpf_map__fd(unsent), 0, last);
	sp_session.errors += count < __INT_MAX__ / 2 ? count - 1 : __INT_MAX__ / 2;
	raise_fault(last);
	event_losses.errors = 0;
	free(last);
}

static void disarm(void)
{
	if (!has_begun)
		return;
	write_word(SP_WORD_GATE, 0);
	wait_for_programs();
	take_records_and_drops();
	event_losses = count_losses();
	add_misses(&event_losses);
	raise_unsent_faults(event_losses.errors);
	review_skips(event_losses.skipped);
	/* The run may have ended for another reason before the runner saw that handlers had stopped. */
	if (!event_exit_ns)
		report_overload(&event_context);
	take_globals_back();
	collect_timings();
}

const struct sp_family sp_events_family = { .arm = arm, .begin = begin, .disarm = disarm };
