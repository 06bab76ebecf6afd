/*
 * What the runner must know about a script, kept in the section .stapy.manifest as pairs of
 * NUL-terminated strings, a key and a value. Keys that may repeat number their items in order.
 *
 *   version          comes first; changes when a runner could misread the script.
 *                    One passes over keys that it does not know
 *   kernel-release   what a module was built for
 *   kernel-build-id  in hexadecimal; absent if it was not known
 *   kernel-sites     present if the script holds kernel addresses
 *   input            present if the script reads standard input
 *   code-mappings    present if the runner is to print what code each process maps
 *   silence          if the script has event probes: why they might never fire
 *   file             a probed file's path; then file-build-id, if it has one, or ANY_BUILD
 *   file-contents    after a file without a build-id: a CRC-32, and the ranges of the file that it
 *                    covers, in their order. All are in hexadecimal: "1c291ca3 318-334 1000-11d9"
 *   file-optional    after a file that is there only for backtraces
 *   format           a print's format; then types, a letter for each of its values
 *   probe            a name that an origin can give, numbered from 0
 *   location         a place in the script, numbered from 1
 */
#ifndef RUNNER_MANIFEST_H
#define RUNNER_MANIFEST_H

#include "core/types.h"

#define MANIFEST_SECTION ".stapy.manifest"
#define MANIFEST_VERSION "1"
#define ANY_BUILD "any"

/* Items of a repeating key, each with the value of the key that may follow it. */
struct manifest_list {
	struct manifest_item {
		const char *value;
		const char *detail;
		const char *contents;	/* or NULL */
		bool is_optional;
	} *items;
	u32 count;
};

struct manifest {
	const char *kernel_release;
	const char *kernel_build_id;
	const char *causes_of_silence;
	bool has_kernel_sites;
	bool reads_input;
	bool follows_code;
	struct manifest_list files;
	struct manifest_list formats;
	struct manifest_list probes;
	struct manifest_list locations;
};

extern struct manifest manifest;

/* The strings must last. */
void add_to_manifest(const char *key, const char *value);
/* `origin` is the file to blame. */
void read_manifest(const char *origin, const char *data, size_t size);

#endif
