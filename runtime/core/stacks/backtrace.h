/* Backtraces and the names of addresses, as numbers, strings and output. */
#ifndef SP_BACKTRACE_H
#define SP_BACKTRACE_H

#include "core/values/buffer.h"
#include "core/stacks/names.h"

struct sp_walk {
	struct sp_context *c;
	/* Takes a frame, and returns whether it wants the next. */
	bool (*visit)(struct sp_walk *walk, u64 address, bool follows_call);
	const void *origin;	/* NULL, or what the walker should start from instead of the probe */
	/* Where the frame is, if the walker knows. That spares the namer a search. */
	const struct sp_image *image;
	u64 bias;
	/* If set, a walk of a user stack goes by its tables alone, and describes its end here. */
	u64 *end;
};

typedef void (*sp_walker)(struct sp_walk *walk);

/* The origin of a walk of a user stack. */
struct sp_user_origin {
	u64 pc, sp, fp;
};

/* The runtime that runs the handler provides these. The last one's origin is a task's address. */
void sp_walk_kernel_stack(struct sp_walk *walk);
void sp_walk_user_stack(struct sp_walk *walk);
void sp_walk_task_stack(struct sp_walk *walk);
/* Its origin is a struct sp_str of addresses in hexadecimal. */
void sp_walk_list(struct sp_walk *walk);

struct sp_trace {
	sp_walker walker;
	const void *origin;
	sp_namer namer;
	enum sp_name_style style;
};

/* In hexadecimal, with a space after it. */
void sp_spell_number(struct sp_sink *sink, u64 number);
/* 0 if the stack has no such frame. */
s64 sp_frame_at(struct sp_context *c, sp_walker walker, s64 depth);
/* At most `count` frames, and only whole ones. */
void sp_spell_trace(struct sp_context *c, struct sp_buffer *text, struct sp_trace trace, s64 count);
/* Returns the number of frames. `end` is for the walk. */
s64 sp_print_walk(struct sp_context *c, struct sp_trace trace, u64 *end);
#define sp_print_trace(...) sp_print_walk(__VA_ARGS__, NULL)
void sp_spell_address(struct sp_context *c, struct sp_buffer *text, sp_namer namer, s64 address,
		      enum sp_name_style style);

/* Prints the frames that the script has tables for. The text says where that walk ended. */
void sp_print_user_sample(struct sp_context *c, struct sp_buffer *text);
/* By its DWARF number, or the program counter for -1. It is 0 in a task that runs no program. */
s64 sp_user_register(struct sp_context *c, s64 number);

#define SP_ALL_FRAMES (-1)

#define SP_DEFINE_BACKTRACES(space)								\
static inline s64 sp_##space##_frame(struct sp_context *c, s64 depth)				\
{												\
	return sp_frame_at(c, sp_walk_##space##_stack, depth);					\
}												\
static inline void sp_##space##_addresses(struct sp_context *c, struct sp_buffer *text,		\
					  s64 count)						\
{												\
	sp_spell_trace(c, text, (struct sp_trace){ .walker = sp_walk_##space##_stack }, count);	\
}												\
static inline void sp_##space##_trace(struct sp_context *c, struct sp_buffer *text, s64 style)	\
{												\
	sp_spell_trace(c, text, (struct sp_trace){						\
		sp_walk_##space##_stack, NULL, sp_name_##space##_address, style }, SP_ALL_FRAMES); \
}												\
static inline s64 sp_print_##space##_trace(struct sp_context *c, s64 style)			\
{												\
	return sp_print_trace(c, (struct sp_trace){						\
		sp_walk_##space##_stack, NULL, sp_name_##space##_address, style });		\
}												\
static inline void sp_##space##_names(struct sp_context *c, struct sp_buffer *text,		\
				      struct sp_str list, s64 style)				\
{												\
	sp_spell_trace(c, text, (struct sp_trace){						\
		sp_walk_list, &list, sp_name_##space##_address, style }, SP_ALL_FRAMES);	\
}												\
static inline void sp_print_##space##_names(struct sp_context *c, struct sp_str list)		\
{												\
	sp_print_trace(c, (struct sp_trace){							\
		sp_walk_list, &list, sp_name_##space##_address, SP_STYLE_FULL });		\
}												\
static inline void sp_##space##_name(struct sp_context *c, struct sp_buffer *text, s64 address,	\
				     s64 style)							\
{												\
	sp_spell_address(c, text, sp_name_##space##_address, address, style);			\
}

SP_DEFINE_BACKTRACES(kernel)
SP_DEFINE_BACKTRACES(user)

static inline s64 sp_kernel_address(struct sp_context *c)
{
	return c->registers && !c->in_user_space ? sp_kernel_frame(c, 0) : 0;
}

/* Under these names, they tell the translator which tables to include. */
#define sp_user_address(c) sp_user_frame(c, 0)
#define sp_user_line sp_user_name
#define sp_print_user_lines sp_print_user_trace
#define sp_print_user_lines_from sp_print_user_trace_from

static inline s64 sp_print_user_trace_from(struct sp_context *c, s64 style, s64 pc, s64 sp, s64 fp)
{
	struct sp_user_origin origin = { pc, sp, fp };

	return sp_print_trace(c, (struct sp_trace){
		sp_walk_user_stack, &origin, sp_name_user_address, style });
}

static inline void sp_task_addresses(struct sp_context *c, struct sp_buffer *text, s64 task)
{
	sp_spell_trace(c, text, (struct sp_trace){ .walker = sp_walk_task_stack, .origin = &task },
		       SP_ALL_FRAMES);
}

/* The first instruction of the function that a kernel return probe is leaving, or 0. */
s64 sp_returning_from(struct sp_context *c);

/* probefunc(): `named` is what the probe point says. */
static inline void sp_kernel_function_here(struct sp_context *c, struct sp_buffer *text,
					   struct sp_str named)
{
	if (c->registers && (c->is_return || !named.length))
		sp_kernel_name(c, text, sp_kernel_address(c), SP_STYLE_SYMBOL);
	else
		sp_assign(text, named);
}

static inline void sp_user_function_here(struct sp_context *c, struct sp_buffer *text,
					 struct sp_str named)
{
	if (c->registers && !c->in_system_call && (c->is_return || !named.length))
		sp_user_name(c, text, sp_user_address(c), SP_STYLE_SYMBOL);
	else
		sp_assign(text, named);
}

static inline void sp_function_here(struct sp_context *c, struct sp_buffer *text, struct sp_str named)
{
	(c->in_user_space ? sp_user_function_here : sp_kernel_function_here)(c, text, named);
}

#endif
