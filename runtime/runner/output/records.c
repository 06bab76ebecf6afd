/* Acts on the records that a script sends, and passes them on as entries. */
#include <string.h>

#include "runner/background.h"
#include "runner/command.h"
#include "runner/output/code_mappings.h"
#include "runner/output/destination.h"
#include "runner/manifest.h"
#include "runner/output/output.h"
#include "runner/output/output_parts.h"
#include "runner/report.h"
#include "runner/output/wall_clock.h"

#define MOST_CPUS (1 << 16)

static u64 *marked_by_cpu, marked;	/* dropped records */
static u32 marked_cpus;

static void require_whole(bool is_whole)
{
	if (!is_whole)
		die("the script sent a damaged record; build it again with the stapy of this runner");
}

static void mark_drops(struct origin origin, u64 count)
{
	origin.probe = SP_UNKNOWN;
	write_in_style(&(struct entry){ ENTRY_DROPPED, origin, { { .number = count } } });
	marked += count;
}

void write_last_drops(u64 total)
{
	lock_output();
	if (total > marked)
		mark_drops(runner_origin(), total - marked);
	unlock_output();
}

static struct origin take_origin(const struct sp_origin *sent)
{
	struct origin origin = { wall_clock_at(sent->time), sent->cpu, sent->probe };

	if (!sent->dropped || sent->cpu >= MOST_CPUS)
		return origin;
	if (marked_cpus <= sent->cpu)
		marked_by_cpu = grow(marked_by_cpu, (sent->cpu + 1) * sizeof(*marked_by_cpu));
	while (marked_cpus <= sent->cpu)
		marked_by_cpu[marked_cpus++] = 0;
	if (sent->dropped > marked_by_cpu[sent->cpu]) {
		mark_drops(origin, sent->dropped - marked_by_cpu[sent->cpu]);
		marked_by_cpu[sent->cpu] = sent->dropped;
	}
	return origin;
}

static int without_newline(struct sp_str text)
{
	return text.length - (text.length && text.text[text.length - 1] == '\n');
}

static void write_error(const struct origin *origin, u64 location, struct sp_str message)
{
	begin_message(origin);
	if (location != SP_NO_LOCATION && location <= manifest.locations.count)
		report_error("%.*s\n%s", without_newline(message), message.text,
			     manifest.locations.items[location - 1].value);
	else
		report_error("%.*s", without_newline(message), message.text);
	end_message();
}

static void write_warning(const struct origin *origin, struct sp_str message)
{
	if (!is_new_warning(message.text))
		return;
	begin_message(origin);
	report_warning("%.*s", without_newline(message), message.text);
	end_message();
}

static u32 entry_kind_of(u32 kind)
{
	static const u8 kinds[SP_RECORD_FORMAT] = {
		[SP_RECORD_TIMING] = ENTRY_TIMING, [SP_RECORD_STARTED] = ENTRY_STARTED,
		[SP_RECORD_TEXT] = ENTRY_TEXT, [SP_RECORD_COMMAND] = ENTRY_COMMAND,
		[SP_RECORD_SWITCH] = ENTRY_SWITCH,
	};

	return kind < SP_RECORD_FORMAT ? kinds[kind] : kind - SP_RECORD_FORMAT + ENTRY_PRINT;
}

static void pass_on(struct entry *entry, struct sp_str payload)
{
	const char *types = types_of(entry->kind);

	require_whole(types && unpack(payload, types, entry->values));
	write_in_style(entry);
	if (entry->kind == ENTRY_COMMAND) {
		flush_destination();
		start_in_background(entry->values[0].string.text);
	} else if (entry->kind == ENTRY_STARTED) {
		follow_code_mappings();
		release_command();
	}
}

/* The entry keeps its origin from one record to the next. */
static void write_record(struct entry *entry, u32 kind, struct sp_str payload)
{
	struct sp_origin sent;

	if (kind == SP_RECORD_ORIGIN) {
		require_whole(payload.length == sizeof(sent));
		entry->origin = take_origin(memcpy(&sent, payload.text, sizeof(sent)));
	} else if (kind == SP_RECORD_ERROR) {
		require_whole(unpack(payload, "ns", entry->values));
		write_error(&entry->origin, entry->values[0].number, entry->values[1].string);
	} else if (kind == SP_RECORD_WARNING) {
		require_whole(unpack(payload, "s", entry->values));
		write_warning(&entry->origin, entry->values[0].string);
	} else {
		entry->kind = entry_kind_of(kind);
		pass_on(entry, payload);
	}
}

void write_records_from(const struct sp_origin *origin, const char *records, size_t size)
{
	struct sp_record record;
	struct entry entry;

	lock_output();
	write_mapping_changes();
	entry.origin = origin ? take_origin(origin) :
				(struct origin){ UNKNOWN_TIME, SP_UNKNOWN, SP_UNKNOWN };
	for (; size; records += record.size, size -= record.size) {
		require_whole(size >= sizeof(record));
		memcpy(&record, records, sizeof(record));
		require_whole(record.size >= sizeof(record) && record.size <= size);
		write_record(&entry, record.kind,
			     (struct sp_str){ records + sizeof(record), record.size - sizeof(record) });
	}
	unlock_output();
}

void write_records(const char *records, size_t size)
{
	write_records_from(NULL, records, size);
}
