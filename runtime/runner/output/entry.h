/*
 * What a run has to say, as the styles of output take it: records with their origins, and the
 * runner's own messages. A recording holds these as they are, so the numbers here never change.
 */
#ifndef RUNNER_ENTRY_H
#define RUNNER_ENTRY_H

#include "core/records.h"

#define UNKNOWN_TIME (-1)

struct origin {
	s64 time;	/* nanoseconds since 1970 */
	u32 cpu;	/* these two may be SP_UNKNOWN */
	u32 probe;
};

enum entry_kind {
	ENTRY_FORMAT = 1,	/* a format and its types. These two only begin a recording */
	ENTRY_PROBE,		/* a name */
	ENTRY_STARTED,
	ENTRY_TEXT,
	ENTRY_WARNING,
	ENTRY_ERROR,
	ENTRY_DROPPED,		/* a count of records */
	ENTRY_TIMING,		/* as SP_RECORD_TIMING */
	ENTRY_COMMAND,
	ENTRY_SWITCH,
	ENTRY_END,		/* the exit status */
	ENTRY_PRINT = 16,	/* plus the number of a format */
};

struct entry {
	u32 kind;
	struct origin origin;
	union sp_value values[SP_MAX_RECORD_VALUES];
};

/* A letter for each value, 'n' or 's'. NULL if there is no such kind. */
const char *types_of(u32 kind);
/* False unless the payload is exactly such values, laid out as in a record. */
bool unpack(struct sp_str payload, const char *types, union sp_value *values);

/* What takes each value of a format: a conversion's letter, or '*'. False if it is malformed. */
bool find_conversions(const char *format, char letters[SP_MAX_RECORD_VALUES + 1]);
/* Whether a format is sound, and takes values of just these types. */
bool format_takes(const char *format, const char *types);

/* The styles. */
void write_as_text(const struct entry *entry);
void write_as_json(const struct entry *entry);
void write_to_recording(const struct entry *entry);

#endif
