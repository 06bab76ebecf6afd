/*
 * The loader is the runner's back end for BPF. A script's event handlers are in the BPF object; its
 * begin, end, error and timer handlers are native code. This is what generated code tells it.
 */
#ifndef LOADER_LOADER_H
#define LOADER_LOADER_H

#include "bpf/protocol.h"
#include "core/stacks/image.h"
#include "core/script.h"

struct sp_loader {
	bool needs_object;	/* if not, nothing is loaded */
	bool is_portable;	/* so any kernel will do */
	bool asks_for_runner;	/* an event handler does */
	bool events_print;
	bool has_cookies;
	bool counts_misses;	/* of kprobes: see kprobe_misses.c */
	bool waits_in_uprobes;	/* until a return address is probed */
	bool has_batches;	/* for reading maps */
	bool has_test_runs;
	bool closes_in_parallel;	/* before Linux 5.4, two removals of kprobes could race */
	bool zeroes_elements;	/* of per-CPU hashes, when it uses one again */
	u32 word_size;		/* the kernel's */
	enum sp_machine machine;
	u32 hz;
	/* Where _stext and init_task were linked; 0 if the script holds no kernel address. */
	u64 text_address;
	u64 anchor_address;
	bool needs_kernel_bias;
	bool names_kernel;	/* event handlers need its symbols */
	bool finds_absent_pages;
	bool meets_idle_pages;
	u32 table_space;	/* bytes of kernel memory for the sections of modules */
};

/* The programs that serve one site. */
struct sp_attachment {
	u32 site;			/* its place in sp_script.sites */
	u32 location;			/* of its handler */
	const char *program;
	const char *entry_program;	/* for the function's start, if the site is its return */
	enum sp_program_kind kind;	/* of `program` */
};

extern const struct sp_loader sp_loader;
extern const struct sp_attachment sp_attachments[];
extern const u32 sp_attachment_count;

extern const char sp_object[], sp_object_end[];

/* It loads the object, so it comes before the families that attach its programs. */
extern const struct sp_family sp_events_family;
extern const struct sp_family sp_stack_tables_family;

#endif
