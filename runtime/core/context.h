/* The state of one running handler. There is one per CPU, and one for begin, end and error. */
#ifndef SP_CONTEXT_H
#define SP_CONTEXT_H

#include "core/script.h"

enum sp_failure {
	SP_OK,
	SP_CATCHABLE,	/* a script error */
	SP_FATAL,	/* a script error that `catch` does not see */
	SP_SKIPPED,	/* a lock could not be had in time */
	SP_ABORTED,	/* abort(): the handler stops, and nothing is reported */
	SP_RESTARTING,	/* the handler is to run again, once a page has been faulted in */
};

struct sp_context {
	enum sp_failure failure;
	u32 staged;			/* bytes of records in `staging` */
	const struct sp_claim *claims;	/* the locks held */
	s64 actions_left;
	const struct sp_site *site;

	void *registers;		/* struct pt_regs of the probed code, or NULL */
	const u64 *arguments;		/* of an event that comes with values, such as a system call */
	unsigned long load_bias;	/* run-time minus link-time address in the probed object */
	void *saved;			/* the @entry values of this call */
	void *task;			/* the task that the event is about, unless that is `current` */
	struct sp_request_text *value;	/* $value, in a procfs or an input probe */
	bool in_user_space;		/* whose `registers` are */
	bool is_return;
	bool is_kprobe;
	bool will_retry;		/* so a skip is no loss */
	bool may_restart;		/* the probe can wait for a page, and nothing has been changed */
	bool in_system_call;		/* so `arguments` are as core/syscalls/events.h has them */

	bool busy;
	bool is_phase;			/* begin, end or error: nothing else is running */
	bool may_sleep;			/* so it waits for room instead of dropping records */
	u32 cpu_slot;			/* this CPU's share of aggregates and locks */
	u32 nesting;
	unsigned long stack_floor;	/* recursion stops here */

	bool is_extended;		/* a report has had its further actions */
	bool is_at_limit;		/* the failure is no fault of the script's */
	u32 location;			/* of the failure, as numbered in the manifest */
	struct sp_buffer *message;
	unsigned long absent_address;	/* where the last failed read met a page that is not resident */
	bool lacks_page;		/* that is the cause of the failure */
	s64 stand_ins;			/* the failures with that cause that were caught */

	void *frames;			/* string variables live here, not on the stack */
	char *staging;
	u32 staged_records;
	struct sp_buffer *tokens;	/* what tokenize() is working through */
	u32 token_offset;
	void *regex_space;
};

/* The room in c->message. A low MAXSTRINGLEN must not cut the runtime's own explanations short. */
static inline u32 sp_message_size(void)
{
	return sp_script.max_string > 512 ? sp_script.max_string : 512;
}

/*
 * Raises a script error. The caller returns any value, and the generated code notices.
 * The format is a script's, with its arguments as SP_NUMBER() and SP_STRING().
 */
#define sp_fail(c, ...) sp_raise(c, SP_CATCHABLE, __VA_ARGS__)
#define sp_raise(c, failure, format, ...) \
	sp_raise_values(c, failure, format, (const union sp_value[]){ { 0 }, ##__VA_ARGS__ } + 1)

#define SP_NUMBER(value) { .number = (value) }
#define SP_STRING(value) { .string = (value) }
#define SP_VALUES(...) ((const union sp_value[]){ __VA_ARGS__ })

void sp_raise_values(struct sp_context *c, enum sp_failure failure, const char *format,
		     const union sp_value *values) __attribute__((__cold__));

#endif
