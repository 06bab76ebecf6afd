/*
 * Tells a profile what code each process has mapped, so that the host can unwind and name what the
 * script has no tables for. docs/reference/formats.md describes the lines.
 *
 * Unless the manifest asks for them, these do nothing. The first two need the output's lock.
 */
#ifndef RUNNER_CODE_MAPPINGS_H
#define RUNNER_CODE_MAPPINGS_H

/* Writes what is mapped now, and has the kernel tell of each change. */
void follow_code_mappings(void);
/* Call it before each batch of records, whose samples may depend on the changes. */
void write_mapping_changes(void);
/* Stops following, and writes the names that compilers in the processes have given to the code that they generated. */
void write_generated_names(void);

#endif
