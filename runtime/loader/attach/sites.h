/* The tables that generated code fills for the loader's probe families. */
#ifndef LOADER_SITES_H
#define LOADER_SITES_H

#include "core/sites/copies.h"
#include "loader/loader.h"

enum sp_kernel_place { SP_AS_LINKED, SP_ABSOLUTE, SP_BY_SYMBOL, SP_IN_MODULE };

struct sp_kprobe_site {
	const struct sp_attachment *attachment;
	bool on_return;
	u32 max_active;
	enum sp_kernel_place place;
	u64 address;		/* in a module, from the start of the section */
	const char *symbol;
	u32 module, section;
	enum sp_reach reach;
	bool is_guess;		/* the kernel refuses it if no instruction starts there */
};

extern const struct sp_family sp_bpf_kprobe_family;
extern const struct sp_kprobe_site sp_kprobe_sites[];
extern const u32 sp_kprobe_site_count;

/* For --portable: where the kernel that the script was built for has a parameter that it reads. */
struct sp_relied_parameter {
	const struct sp_attachment *attachment;
	const char *function;
	const char *name;
	u32 position, out_of;
};

extern const struct sp_family sp_bpf_parameter_family;
extern const struct sp_relied_parameter sp_parameters[];
extern const u32 sp_parameter_count;

struct sp_probed_section {
	const char *name;
	const char *landmark;	/* if it has no name, the symbol at its start */
};

struct sp_probed_module {
	const char *name;
	const char *build_id;	/* in hexadecimal; empty if it is not known */
	const struct sp_probed_section *sections;
	u32 section_count;
};

extern const struct sp_probed_module sp_probed_modules[];
extern const u32 sp_probed_module_count;

/* One uprobe. A site has several if it is a return, or at the head of a loop. */
struct sp_uprobe_site {
	const char *program;
	u64 cookie;
	u32 file;		/* its number in the manifest */
	u64 address;		/* as linked */
	u64 file_offset;
	u64 semaphore;		/* a file offset too, or 0 */
};

extern const struct sp_family sp_bpf_uprobe_family;
extern const struct sp_uprobe_site sp_uprobe_sites[];
extern const u32 sp_uprobe_site_count;

/* What to attach at a return address that is found during the run. */
struct sp_return_site {
	const char *program;
	u64 cookie;		/* its low half is the site */
};

extern const struct sp_family sp_bpf_call_family;
extern const struct sp_family sp_bpf_stale_call_family;
extern const struct sp_family sp_bpf_return_address_family;
extern const struct sp_return_site sp_return_sites[];
extern const u32 sp_return_site_count;

struct sp_raw_tracepoint {
	const char *name;
	const char *program;
	bool is_built_in;
	bool is_wanted_by_name;
	bool prefers_perf;	/* its program serves raw_syscalls' perf events too */
};

extern const struct sp_family sp_bpf_tracepoint_family;
extern const struct sp_raw_tracepoint sp_raw_tracepoints[];
extern const u32 sp_raw_tracepoint_count;

struct sp_packet_hook {
	const struct sp_attachment *attachment;
	u32 family;
	u32 hook;
	s32 priority;
};

extern const struct sp_family sp_bpf_packet_family;
extern const struct sp_packet_hook sp_packet_hooks[];
extern const u32 sp_packet_hook_count;

#endif
