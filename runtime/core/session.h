/* One run of a script: its settings, its memory, its phases and its tally. */
#ifndef SP_SESSION_H
#define SP_SESSION_H

#include "core/context.h"

#define SP_REFUSAL_SIZE 512
#define SP_INPUT_SIZE 256	/* the most that take_input() is given at once */

struct sp_timing {
	u64 hits;
	u64 least_ns;
	u64 total_ns;
	u64 most_ns;
};

/* What went wrong or was lost, for the runner's last word. */
struct sp_tally {
	u64 errors;
	u64 skipped;	/* hits that could not lock their globals */
	u64 reentries;	/* hits on a CPU that was already in a handler */
	u64 missed;	/* hits and returns that the probe mechanism could not serve */
	u64 dropped;	/* records for which the buffer had no room */
	u64 is_silent;	/* events were let through, and none came */
};

struct sp_session {
	bool running;		/* event handlers may run */
	bool stopping;		/* exit() was called, or too much went wrong */
	bool failed;
	bool has_erred;		/* it has failed for another reason than a limit */
	bool has_run;		/* the begin probes did not end the run */
	bool is_disarmed;
	u32 cpu_slots;
	s64 target;
	s64 runner;
	s64 tells_origins;
	int errors;
	int skipped;
	struct sp_timing *timings;	/* by CPU, then by site */
	void (*take_input)(const char *bytes, u32 count);	/* set while input probes are armed */

	/* Why the last request was refused, and the errno behind that, if any. */
	char refusal[SP_REFUSAL_SIZE];
	int refusal_errno;
};

extern struct sp_session sp_session;
extern long sp_timezone_offset;
extern const char *sp_timezone_name;

/* These return false after sp_refuse(). */
bool sp_configure(const char *name, const char *value);
bool sp_create_globals(u32 cpu_slots);
bool sp_create_context(struct sp_context *c, u32 cpu_slot);
bool sp_arm(void);

/* These are safe after a failure of their counterparts. */
void sp_destroy_globals(void);
void sp_destroy_context(struct sp_context *c);
void sp_disarm(void);

/* Runs the begin probes, and then lets events through. */
void sp_begin(struct sp_context *c);
/* Runs the end or the error probes. No other handler may be running. */
void sp_end(struct sp_context *c);

/* The most that the script's arrays have held. */
u64 sp_element_count(void);

void sp_request_stop(void);
/* Ends the run with an error of the runtime's own. */
void sp_give_up(struct sp_context *c, const char *format, const union sp_value *values);
void sp_give_up_overloaded(struct sp_context *c, u64 busy_ns, u64 all_ns, u32 cpu);

#define sp_refuse(error, format, ...) \
	sp_refuse_values(error, format, (const union sp_value[]){ { 0 }, ##__VA_ARGS__ } + 1)

bool sp_refuse_values(int error, const char *format, const union sp_value *values);

void sp_add_timing(struct sp_context *c, u64 nanoseconds);

static inline void sp_run(struct sp_context *c, const struct sp_site *site, sp_handler handler,
			  s64 actions)
{
	c->site = site;
	c->actions_left = actions;
	handler(c);
}

static inline void sp_run_non_event(struct sp_context *c, const struct sp_site *site, s64 actions)
{
	c->is_extended = false;
	sp_run(c, site, site->handler, actions);
}

#endif
