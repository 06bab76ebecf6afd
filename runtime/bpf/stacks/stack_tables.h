/*
 * What the runner gives BPF handlers for backtraces and for the names of addresses.
 *
 *   sp_tables      an array of pages that the runner sizes. Read end to end, they start with a
 *                  struct sp_bpf_tables, and things in them are known by their offsets
 *   sp_identities  a hash from what the kernel knows a mapped file by, to the offset of its image
 *   sp_seen_code   a hash whose keys are struct sp_bpf_code: see core/stacks/unloaded_code.h
 */
#ifndef SP_BPF_STACK_TABLES_H
#define SP_BPF_STACK_TABLES_H

#include "core/stacks/conventions.h"

#define SP_TABLE_PAGE_SIZE 4096
#define SP_MOST_SEEN_CODE 4096
#define SP_INDEX_ENTRY_SIZE 8

struct sp_bpf_range {
	u64 start, size;
};

/* An exception index in an ARMv7 kernel's memory, and the code that it covers. */
struct sp_bpf_index {
	u64 start, end;
	u64 entries, count;
};

struct sp_bpf_tables {
	u64 address_mask;		/* clears pointer authentication codes in user space */
	u64 trampolines[SP_TRAMPOLINES];
	struct sp_bpf_range tracer;	/* the kernel's code that calls a tracepoint's program */
	struct sp_bpf_range interpreter;	/* and that which enters the interpreter */
	u32 indexes, index_count;	/* in the order of their code */
	u32 most_frames;
	u32 kernel_images;		/* in the order of their addresses */
	u32 kernel_image_count;
	u32 seen_code_changes;		/* these two are set by handlers */
	u32 seen_code_is_full;
};

/* A struct sp_image, with offsets for pointers. */
struct sp_bpf_image {
	u64 base, size;
	u32 path, short_path;
	u32 segment_count, segments;
	u32 row_count, row_starts, row_rules, rules;
	u32 symbol_count, symbol_starts, symbols, symbol_names;
	u32 line_count, line_starts, lines, file_names;
};

struct sp_bpf_code {
	u64 start, end, bias;
	u64 image;	/* 0 if the script has none for it */
};

#endif
