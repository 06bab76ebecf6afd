/* Regular expressions, from programs that translator/ir/regex.py compiles. */
#ifndef SP_REGEX_H
#define SP_REGEX_H

#include "core/context.h"

/* 1 or 0, in time linear in the subject's length. */
s64 sp_match(struct sp_context *c, const u32 *program, struct sp_str subject);

/*
 * Of the last sp_match(). The match is the leftmost and then the longest. Where that leaves a
 * choice, groups take the earlier alternative and the most repetitions, from left to right.
 */
void sp_match_group(struct sp_context *c, struct sp_buffer *text, s64 group);
s64 sp_match_group_count(struct sp_context *c);

#endif
