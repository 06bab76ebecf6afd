#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/maps/histogram.h"
#include "replay/reader.h"
#include "runner/manifest.h"
#include "runner/output/output.h"
#include "runner/output/recording.h"
#include "runner/report.h"

#define READ_SIZE (256 << 10)

static int source;
static const char *name;
static char buffer[LARGEST_FRAME + READ_SIZE];
static size_t start, end;	/* of what is not yet taken */
static u64 offset;		/* of `start` in the file */
static bool is_exhausted, has_entries, has_ended;

void start_reading(int descriptor, const char *its_name)
{
	source = descriptor;
	name = its_name;
}

void read_more(void)
{
	ssize_t size;

	memmove(buffer, buffer + start, end - start);
	end -= start;
	start = 0;
	size = read(source, buffer + end, READ_SIZE);
	if (size < 0 && errno != EINTR && errno != EAGAIN)
		die("cannot read %s: %m; name a file that --record wrote", name);
	is_exhausted = !size;
	end += size > 0 ? size : 0;
}

static void take(size_t size)
{
	start += size;
	offset += size;
}

static _Noreturn void die_of_damage(void)
{
	flush_output();
	die("%s is damaged at byte %llu, and only what comes before can be read; "
	    "copy it from its machine again", name, offset);
}

static enum progress warn_of_cut(void)
{
	flush_output();
	report_warning("%s was cut short, as by a loss of power, or is still being written; "
		       "it is read up to its last whole record", name);
	return IS_OVER;
}

/* A file system may have made the file longer, and not yet written the data. */
static bool has_only_zeros_from(size_t skipped)
{
	for (start += skipped;; read_more()) {
		for (; start < end; start++)
			if (buffer[start])
				return false;
		if (is_exhausted)
			return true;
	}
}

static bool is_sound(const char *frame, u32 size)
{
	u32 checksum;

	memcpy(&checksum, frame + size - sizeof(checksum), sizeof(checksum));
	return checksum == add_to_checksum(0, frame, size - sizeof(checksum));
}

static void take_signature(void)
{
	struct recording_signature found = { { 0 }, 0 };

	memcpy(&found, buffer, end < sizeof(found) ? end : sizeof(found));
	if (!end)
		die("%s is empty; name a file that --record wrote", name);
	if (memcmp(found.magic, RECORDING_MAGIC, sizeof(found.magic)))
		die("%s is not a stapy recording; name a file that --record wrote", name);
	if (found.version > RECORDING_VERSION)
		die("%s is a recording of version %u, and this stapy reads up to version %d; "
		    "use a newer stapy", name, found.version, RECORDING_VERSION);
	if (found.version)
		take(end < sizeof(found) ? end : sizeof(found));
	else if (!has_only_zeros_from(sizeof(found.magic)))
		die_of_damage();
}

static void define(const char *key, struct sp_str value)
{
	if (has_entries || strlen(value.text) != value.length)
		die_of_damage();
	add_to_manifest(key, strcpy(grow(NULL, value.length + 1), value.text));
}

static bool has_sound_histograms(const struct entry *entry)
{
	const char *format = manifest.formats.items[entry->kind - ENTRY_PRINT].value;
	char letters[SP_MAX_RECORD_VALUES + 1];
	struct sp_histogram shape;

	if (!strchr(format, 'H') || !find_conversions(format, letters))
		return true;
	for (int i = 0; letters[i]; i++) {
		if (letters[i] != 'H' || entry->values[i].string.length < sizeof(shape))
			continue;
		memcpy(&shape, entry->values[i].string.text, sizeof(shape));
		if (shape.buckets < 1 || shape.buckets > SP_MAX_BUCKETS)
			return false;
	}
	return true;
}

/* False if it is only a definition. */
static bool decode(const struct frame *frame, struct entry *entry)
{
	const struct sp_str payload = { buffer + start + sizeof(*frame), frame->size - FRAME_OVERHEAD };
	const char *types = types_of(frame->kind);

	entry->kind = frame->kind;
	entry->origin = frame->origin;
	if (!types || !unpack(payload, types, entry->values) ||
	    (entry->kind >= ENTRY_PRINT && !has_sound_histograms(entry)))
		die_of_damage();

	if (entry->kind == ENTRY_PROBE) {
		define("probe", entry->values[0].string);
		return false;
	}
	if (entry->kind == ENTRY_FORMAT) {
		if (!format_takes(entry->values[0].string.text, entry->values[1].string.text))
			die_of_damage();
		define("format", entry->values[0].string);
		define("types", entry->values[1].string);
		return false;
	}
	has_entries = true;
	has_ended = entry->kind == ENTRY_END;
	return true;
}

/* If the file has its proper end, it is a size that is wrong. */
static enum progress run_out(void)
{
	if (!is_exhausted)
		return WANTS_BYTES;
	if (end - start >= END_FRAME_SIZE &&
	    is_sound(buffer + end - END_FRAME_SIZE, END_FRAME_SIZE))
		die_of_damage();
	return warn_of_cut();
}

static enum progress stop_at_fault(size_t last_byte)
{
	if (!has_only_zeros_from(last_byte))
		die_of_damage();
	return warn_of_cut();
}

enum progress next_entry(struct entry *entry)
{
	struct frame frame;
	bool is_entry;

	if (!offset && end < sizeof(struct recording_signature) && !is_exhausted)
		return WANTS_BYTES;
	if (!offset)
		take_signature();
	if (has_ended && !has_only_zeros_from(0))
		die_of_damage();
	if (has_ended)
		return IS_OVER;

	do {
		if (end - start < sizeof(frame))
			return run_out();
		memcpy(&frame, buffer + start, sizeof(frame));
		if (frame.size < FRAME_OVERHEAD || frame.size > LARGEST_FRAME)
			return stop_at_fault(sizeof(frame.size));
		if (end - start < frame.size)
			return run_out();
		if (!is_sound(buffer + start, frame.size))
			return stop_at_fault(frame.size - 1);
		is_entry = decode(&frame, entry);
		take(frame.size);
	} while (!is_entry);
	return HAS_ENTRY;
}
