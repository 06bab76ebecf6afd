#include "core/values/arithmetic.h"
#include "core/context.h"
#include "runner/output/destination.h"
#include "runner/output/detach.h"
#include "runner/output/entry.h"
#include "runner/manifest.h"

static void write_timing(const union sp_value *values)
{
	static bool has_heading;
	const union sp_value shown[] = {
		values[0], values[1], values[2],
		SP_NUMBER(sp_quotient(values[3].number, values[1].number ?: 1)), values[4],
	};

	if (!has_heading)
		put_text("----- probe hit report:\n");
	has_heading = true;
	sp_format(&destination, "%s, hits: %d, ns: %dmin/%davg/%dmax\n", shown);
}

/* A flight recorder has no standard error, so it keeps its messages with the rest. */
static void write_message(const struct entry *entry)
{
	end_line();
	sp_format(&destination, entry->kind == ENTRY_ERROR ? "ERROR: %s\n" : "WARNING: %s\n",
		  entry->values);
}

void write_as_text(const struct entry *entry)
{
	if (entry->kind >= ENTRY_PRINT)
		sp_format(&destination, manifest.formats.items[entry->kind - ENTRY_PRINT].value,
			  entry->values);
	else if (entry->kind == ENTRY_TEXT)
		put_bytes(entry->values[0].string.text, entry->values[0].string.length);
	else if (entry->kind == ENTRY_TIMING)
		write_timing(entry->values);
	else if (entry->kind == ENTRY_SWITCH)
		switch_file();
	else if ((entry->kind == ENTRY_WARNING || entry->kind == ENTRY_ERROR) && has_detached)
		write_message(entry);
}
