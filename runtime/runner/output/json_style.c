/* One object a line: see docs/how-to/output.md. */
#include <string.h>

#include "core/values/buffer.h"
#include "core/context.h"
#include "core/maps/histogram.h"
#include "runner/output/destination.h"
#include "runner/output/entry.h"
#include "runner/output/json_text.h"
#include "runner/manifest.h"
#include "runner/report.h"

#define NS_PER_SECOND 1000000000

#define put_format(format, ...) \
	sp_format(&destination, format, (const union sp_value[]){ __VA_ARGS__ })

static struct {
	char *text;
	size_t length, room;
} printed;

static bool add_to_printed(sp_unused struct sp_sink *sink, const char *text, u32 length)
{
	if (printed.length + length >= printed.room) {
		printed.room = 2 * (printed.length + length) + 1;
		printed.text = grow(printed.text, printed.room);
	}
	memcpy(printed.text + printed.length, text, length);
	printed.length += length;
	return true;
}

static struct sp_str text_of(const char *format, const union sp_value *values)
{
	printed.length = 0;
	sp_format(&(struct sp_sink){ add_to_printed }, format, values);
	return (struct sp_str){ printed.length ? printed.text : "", printed.length };
}

static void put_name(const char *name, const char *suffix)
{
	put_text(",\"");
	put_text(name);
	put_text(suffix);
	put_text("\":");
}

static void put_member(const char *name, struct sp_str text)
{
	put_name(name, "");
	put_json_string(text);
	if (!is_utf8(text)) {
		put_name(name, "_hex");
		put_format("\"%M\"", SP_STRING(text));
	}
}

static void begin_object(const char *type, struct origin origin)
{
	put_format("{\"type\":\"%s\",\"time\":", SP_STRING(sp_c_string(type)));
	if (origin.time < 0)
		put_text("null");
	else
		put_format("%d.%09d", SP_NUMBER(origin.time / NS_PER_SECOND),
			   SP_NUMBER(origin.time % NS_PER_SECOND));
	put_format(origin.cpu == SP_UNKNOWN ? ",\"cpu\":null" : ",\"cpu\":%d", SP_NUMBER(origin.cpu));
	if (origin.probe < manifest.probes.count)
		put_member("probe", sp_c_string(manifest.probes.items[origin.probe].value));
	else
		put_text(",\"probe\":null");
}

static void put_histogram(struct sp_str blob)
{
	struct sp_histogram shape = { 0 };
	bool is_first = true;

	if (blob.length >= sizeof(shape))
		memcpy(&shape, blob.text, sizeof(shape));
	put_text(shape.width ? "{\"histogram\":\"linear\"" : "{\"histogram\":\"log\"");
	put_text(",\"buckets\":[");
	for (u32 i = 0; i < shape.buckets && sizeof(shape) + (i + 1) * sizeof(s64) <= blob.length; i++) {
		struct sp_range range = sp_range_of(&shape, i);
		s64 count;

		memcpy(&count, blob.text + sizeof(shape) + i * sizeof(count), sizeof(count));
		if (!count)
			continue;
		put_bytes(",", !is_first);
		put_format("{\"min\":%d,\"max\":%d,\"count\":%d}", SP_NUMBER(range.least),
			   SP_NUMBER(range.most), SP_NUMBER(count));
		is_first = false;
	}
	put_text("]}");
}

static void put_value(char letter, const union sp_value *value)
{
	if (letter == 'H')
		put_histogram(value->string);
	else if (letter == 's' && is_utf8(value->string))
		put_json_string(value->string);
	else if (strchr("smM", letter))
		sp_format(&destination, "{\"hex\":\"%M\"}", value);
	else
		sp_format(&destination, strchr("opuxX", letter) ? "%u" : "%d", value);
}

static void put_print(const char *format, const struct entry *entry)
{
	char letters[SP_MAX_RECORD_VALUES + 1] = "";
	bool is_first = true;

	begin_object("print", entry->origin);
	put_member("format", sp_c_string(format));
	put_text(",\"values\":[");
	find_conversions(format, letters);
	for (int i = 0; letters[i]; i++) {
		if (letters[i] == '*')
			continue;
		put_bytes(",", !is_first);
		put_value(letters[i], &entry->values[i]);
		is_first = false;
	}
	put_text("]");
	put_member("text", text_of(format, entry->values));
}

void write_as_json(const struct entry *entry)
{
	const union sp_value *values = entry->values;

	switch (entry->kind) {
	case ENTRY_TEXT:
		put_print("%s", entry);
		break;
	case ENTRY_WARNING:
	case ENTRY_ERROR:
		begin_object(entry->kind == ENTRY_ERROR ? "error" : "warning", entry->origin);
		put_member("message", values[0].string);
		break;
	case ENTRY_DROPPED:
		begin_object("dropped", entry->origin);
		sp_format(&destination, ",\"count\":%u", values);
		break;
	case ENTRY_TIMING:
		begin_object("timing", (struct origin){ entry->origin.time, SP_UNKNOWN, SP_UNKNOWN });
		put_member("point", values[0].string);
		sp_format(&destination, ",\"hits\":%d,\"min_ns\":%d,\"total_ns\":%d,\"max_ns\":%d",
			  values + 1);
		break;
	case ENTRY_SWITCH:
		switch_file();
		return;
	default:
		if (entry->kind < ENTRY_PRINT)
			return;
		put_print(manifest.formats.items[entry->kind - ENTRY_PRINT].value, entry);
	}
	put_text("}\n");
}
