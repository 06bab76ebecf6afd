/* What is known about an address, and the ways of spelling it. */
#ifndef SP_NAMES_H
#define SP_NAMES_H

#include "core/context.h"
#include "core/values/format.h"
#include "core/stacks/image.h"
#include "core/stacks/name_styles.h"

/* A text that is not known is empty. */
struct sp_name {
	u64 address;
	bool follows_call;	/* so it belongs to the instruction before it */
	struct sp_str symbol;
	u64 offset, size;
	struct sp_str module;
	u64 module_offset, module_size;
	struct sp_str file;
	u32 line;
};

/* Fills in the rest, given `address` and `follows_call`. The texts last until the next call. */
typedef void (*sp_namer)(struct sp_context *c, struct sp_name *name);

/* The runtime that runs the handler provides these two. */
void sp_name_kernel_address(struct sp_context *c, struct sp_name *name);
void sp_name_user_address(struct sp_context *c, struct sp_name *name);

void sp_name_in_image(const struct sp_image *image, u64 bias, struct sp_name *name);
void sp_spell_name(struct sp_sink *sink, const struct sp_name *name, enum sp_name_style style);

#endif
