/* The tables that generated code fills for the sites that are not in anyone's code. */
#ifndef SP_FACILITY_SITES_H
#define SP_FACILITY_SITES_H

#include "core/script.h"

struct sp_perf_event {
	u32 type;
	u64 config;
	u32 executable;		/* the number of a probed file, plus one; 0 for any */
	const char *point;
};

struct sp_sample_site {
	const struct sp_site *site;
	struct sp_perf_event event;
	u64 period;
	bool is_frequency;
};

extern const struct sp_family sp_sample_family;
extern const struct sp_sample_site sp_sample_sites[];
extern const u32 sp_sample_site_count;

struct sp_counter {
	const char *name;
	struct sp_perf_event event;
};

extern const struct sp_family sp_counter_family;
extern const struct sp_counter sp_counters[];
extern const u32 sp_counter_count;

struct sp_watch_site {
	const struct sp_site *site;
	const char *point;
	u64 address;
	u64 anchor;	/* where init_task was linked; 0 if `address` is that in the running kernel */
	u32 length;
	bool on_read;
};

extern const struct sp_family sp_watch_family;
extern const struct sp_watch_site sp_watch_sites[];
extern const u32 sp_watch_site_count;

struct sp_packet_site {
	const struct sp_site *site;
	u8 family;
	u32 hook;
	s32 priority;
};

extern const struct sp_family sp_packet_family;
extern const struct sp_packet_site sp_packet_sites[];
extern const u32 sp_packet_site_count;

struct sp_file {
	const char *path;
	u32 mode;
	u32 size;	/* the most that a read gives; 0 for STP_PROCFS_BUFSIZE */
};

struct sp_file_site {
	const struct sp_site *site;
	const struct sp_file *file;
	bool on_write;
};

extern const struct sp_family sp_file_family;
/* Each comes before those inside it, and NULL comes last. */
extern const char *const sp_file_directories[];
extern const struct sp_file sp_files[];
extern const u32 sp_file_count;
extern const struct sp_file_site sp_file_sites[];
extern const u32 sp_file_site_count;

struct sp_input_site {
	const struct sp_site *site;
	bool by_line;
};

extern const struct sp_family sp_input_family;
extern const struct sp_input_site sp_input_sites[];
extern const u32 sp_input_site_count;

#endif
