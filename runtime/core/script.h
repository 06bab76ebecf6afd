/* What a translated script tells the runtime about itself. */
#ifndef SP_SCRIPT_H
#define SP_SCRIPT_H

#include "core/types.h"

struct sp_context;
struct sp_lock;
struct sp_map;
struct sp_order;
struct sp_sink;

typedef void (*sp_handler)(struct sp_context *c);

/* The names are NULL unless the script asks for them. */
struct sp_site {
	sp_handler handler;
	const char *point;	/* pp() */
	const char *name;	/* pn() */
	const char *function;	/* ppfunc() */
	u32 probe;		/* for struct sp_origin */
	bool is_report;		/* it is no event, and its handler has a foreach */
};

enum sp_phase { SP_BEGIN, SP_END, SP_ERROR };

struct sp_phase_site {
	const struct sp_site *site;
	enum sp_phase phase;
};

struct sp_timer_site {
	const struct sp_site *site;
	u64 interval_ns;
	u64 jitter_ns;
};

/*
 * What computes the @entry values of a return probe, if it has any. It fills `size` bytes at
 * c->saved, and sets the first s64 of them last.
 */
struct sp_entry_handler {
	sp_handler handler;
	u32 size;
};

/* A kind of probe that a runtime arms. When arm() fails, it leaves nothing armed. */
struct sp_family {
	void (*prepare)(void);	/* optional, for BPF: the object is open, and not yet loaded */
	bool (*arm)(void);
	void (*begin)(void);	/* optional: the begin probes have run */
	void (*disarm)(void);	/* returns once none of its handlers is running */
	void (*unload)(void);	/* optional: frees what end probes may still use; even if never armed */
};

/* One of `number`, `string` and `map` is set, unless the script does not use the global. */
struct sp_global {
	const char *name;
	s64 *number;
	struct sp_buffer *string;
	struct sp_map *map;
	struct sp_lock *lock;
};

/* The limits that do not shape the code, and so can be changed at load time. */
struct sp_limits {
	s64 maxaction;
	s64 maxaction_interruptible;
	s64 maxnesting;
	s64 maxmapentries;	/* 0 if arrays without a size grow */
	s64 maxbacktrace;
	s64 maxerrors;
	s64 maxskipped;
	s64 maxtrylock;
	s64 trylockdelay;
	s64 kretactive;
	s64 maxtasks;
	s64 stp_procfs_bufsize;
	s64 stp_overload_threshold;
	s64 stp_overload_interval;
};

struct sp_script {
	u32 max_string;
	u32 frame_space;		/* for the deepest chain of calls, recursion aside */
	u32 recursive_frame_space;	/* for each level of recursion */
	u32 regex_space;
	bool prints_on_events;
	bool is_timed;			/* -t */
	bool suppresses_errors;		/* --suppress-handler-errors */
	const struct sp_site *sites;
	u32 site_count;
	const struct sp_phase_site *phases;	/* in the order in which they run */
	u32 phase_count;
	const struct sp_global *globals;
	u32 global_count;
	struct sp_order *orders;
	u32 order_count;
	const struct sp_family *const *families;
	u32 family_count;
	bool (*draw_histogram)(struct sp_sink *sink, struct sp_str blob);	/* or NULL */
};

extern const struct sp_script sp_script;
extern struct sp_limits sp_limits;

extern const struct sp_family sp_kernel_stack_family;
extern const struct sp_family sp_timer_family;
extern const struct sp_timer_site sp_timer_sites[];
extern const u32 sp_timer_site_count;

/* See runner/manifest.h. */
extern const char sp_manifest[];
extern const u32 sp_manifest_size;

#endif
