/* Showing the arguments of system calls. translator/probes/trace/argument_formats.py makes the tables. */
#ifndef SP_DECODE_H
#define SP_DECODE_H

#include "core/syscalls/events.h"

/* It is present in a value whose bits under `mask` equal `value`. */
struct sp_constant {
	u32 mask;
	u32 value;
	const char *name;
};

struct sp_style;

struct sp_showing {
	struct sp_context *c;
	struct sp_buffer *text;
	const struct sp_style *style;
	s64 neighbour;
};

/* Appends to the text. If it fails to read memory, the address is shown instead. */
typedef void sp_shower(const struct sp_showing *s, s64 value);

struct sp_style {
	const char *name;
	sp_shower *show;
	const char *format;	/* for a number that has no name */
	u32 word_size;		/* of the structure that it reads */
	u32 constant_count;
	const struct sp_constant *constants;
};

/* One without a name ends them. */
extern const struct sp_style sp_styles[];

/* How argstr shows one argument. One of 0 bits ends a list. */
struct sp_parameter {
	u8 bits;
	bool is_signed;
	bool is_pair;
	u8 slot;
	u8 neighbour;
	u8 style;
};

/* c->arguments points into this. */
struct sp_syscall {
	u64 values[SP_CALL_VALUES];
	const struct sp_parameter *parameters;
};

struct sp_syscall_names {
	const char *text;
	const u16 *offsets;
	u32 count;
};

/* By ABI. */
extern const struct sp_syscall_names sp_syscall_names[];

#define sp_show(s, format, ...) \
	sp_append_format((s)->text, format, (const union sp_value[]){ { 0 }, ##__VA_ARGS__ } + 1)

/* Appends, in quotes, `count` bytes of the task's memory or, if that is negative, a C string. */
void sp_show_quoted(const struct sp_showing *s, s64 address, s64 count);

sp_shower sp_show_number, sp_show_new_mode, sp_show_option, sp_show_protocol;
sp_shower sp_show_string, sp_show_bytes, sp_show_strings, sp_show_environment;
sp_shower sp_show_timespec, sp_show_timespecs, sp_show_timeval, sp_show_timevals;
sp_shower sp_show_rlimit, sp_show_sigset, sp_show_sigaction;
sp_shower sp_show_sockaddr, sp_show_sockaddr_family, sp_show_sockaddr_ip, sp_show_sockaddr_port;
sp_shower sp_show_sockaddr_flow, sp_show_sockaddr_scope;

#endif
