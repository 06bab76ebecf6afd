/* Turns records into text, JSON or a recording. Any thread may use it. */
#ifndef RUNNER_OUTPUT_H
#define RUNNER_OUTPUT_H

#include "runner/output/entry.h"
#include "runner/options.h"

/* Whether the script is asked for SP_RECORD_ORIGIN. */
extern bool wants_origins;

/* Before the script is loaded, so that the output is closed after it is unloaded. */
void prepare_output(const struct options *options);
void open_output(const struct options *options);
void flush_output(void);
void switch_output_soon(void);

/* Whole batches. The second is for those that have no origin among their records. */
void write_records(const char *records, size_t size);
void write_records_from(const struct sp_origin *origin, const char *records, size_t size);
/* Marks whatever part of all the dropped records has not been marked in its place. */
void write_last_drops(u64 total);
/* For a replay. It starts no command. */
void write_replayed(const struct entry *entry);

#endif
