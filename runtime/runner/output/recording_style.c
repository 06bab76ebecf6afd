#include "core/values/buffer.h"
#include "core/context.h"
#include "runner/output/destination.h"
#include "runner/manifest.h"
#include "runner/output/recording.h"
#include "runner/report.h"

static u32 size_of(const struct entry *entry)
{
	const char *types = types_of(entry->kind);
	u32 size = FRAME_OVERHEAD;

	for (int i = 0; types[i]; i++)
		size += types[i] == 'n' ? sizeof(s64) : sizeof(u32) + entry->values[i].string.length + 1;
	return size;
}

static void put_checked(u32 *checksum, const void *bytes, size_t size)
{
	*checksum = add_to_checksum(*checksum, bytes, size);
	put_bytes(bytes, size);
}

static void put_frame(const struct entry *entry, u32 size)
{
	const struct frame frame = { size, entry->kind, entry->origin };
	const union sp_value *value = entry->values;
	u32 checksum = 0;

	put_checked(&checksum, &frame, sizeof(frame));
	for (const char *type = types_of(entry->kind); *type; type++, value++) {
		if (*type == 'n') {
			put_checked(&checksum, &value->number, sizeof(s64));
			continue;
		}
		put_checked(&checksum, &(u32){ value->string.length }, sizeof(u32));
		put_checked(&checksum, value->string.text, value->string.length);
		put_checked(&checksum, "", 1);
	}
	put_bytes(&checksum, sizeof(checksum));
}

static void define(u32 kind, const struct manifest_list *list)
{
	struct entry entry = { .kind = kind, .origin = { UNKNOWN_TIME, SP_UNKNOWN, SP_UNKNOWN } };

	for (u32 i = 0; i < list->count; i++) {
		entry.values[0].string = sp_c_string(list->items[i].value);
		entry.values[1].string = sp_c_string(list->items[i].detail);
		put_frame(&entry, size_of(&entry));
	}
}

void begin_recording(void)
{
	const u32 version = RECORDING_VERSION;

	if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
		die("a big-endian machine cannot write a recording; use --output-format=json");
	put_text(RECORDING_MAGIC);
	put_bytes(&version, sizeof(version));
	define(ENTRY_FORMAT, &manifest.formats);
	define(ENTRY_PROBE, &manifest.probes);
}

void write_to_recording(const struct entry *entry)
{
	u32 size = size_of(entry);

	if (entry->kind != ENTRY_END && needs_new_file(size)) {
		/* So that a replay can tell this file from one that was cut short. */
		const struct entry end = { .kind = ENTRY_END, .origin = entry->origin };

		put_frame(&end, size_of(&end));
		switch_file();
		begin_recording();
	}
	put_frame(entry, size);
}
