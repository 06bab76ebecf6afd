/* Finding one string in another, and replacing it. */
#ifndef SP_BPF_SEARCH_H
#define SP_BPF_SEARCH_H

#include "bpf/handler.h"

sp_inline u64 sp_get_unaligned(const void *from)
{
	const volatile u32 *halves = from;

	return SP_WORD_SIZE == 8 ? *(const u64 *)from : halves[0] | (u64)halves[1] << 32;
}

/* Whether up to 8 bytes of the two agree. The count is at least 1. */
sp_inline bool sp_starts_alike(const void *left, const void *right, u64 count)
{
	return !((sp_get_unaligned(left) ^ sp_get_unaligned(right)) << (64 - 8 * sp_least(count, 8)));
}

#if SP_HAS_CALLS
struct sp_finding {
	u64 string;
	u64 part;
	u64 start;
	u64 same;	/* the bytes from `start` on that are known to agree */
	u64 result;	/* the rest is for replacing */
	u64 replacement;
	u64 copied;
};

enum sp_progress { SP_SEARCHING, SP_FOUND, SP_NOT_FOUND };

sp_inline enum sp_progress sp_search_on(struct sp_scratch *c)
{
	volatile struct sp_finding *work = SP_WORK(struct sp_finding);
	u64 length = sp_text(c, work->part)->length, same = work->same;

	if (work->start + length > sp_text(c, work->string)->length)
		return SP_NOT_FOUND;
	if (same >= length)
		return SP_FOUND;
	if (sp_starts_alike(sp_at(c, work->string + 8 + work->start + same),
			    sp_at(c, work->part + 8 + same), length - same)) {
		work->same += 8;
	} else {
		work->start++;
		work->same = 0;
	}
	return SP_SEARCHING;
}

sp_inline volatile struct sp_finding *sp_start_finding(struct sp_scratch *c, u64 string, u64 part)
{
	volatile struct sp_finding *work = SP_WORK(struct sp_finding);

	work->string = string;
	work->part = part;
	work->start = work->same = 0;
	return work;
}

/* Enough for a part of half the length at each of the other half's places. */
#define SP_SEARCH_ITERATIONS (SP_MAX_STRING / 4 + 16)

SP_STEPS(sp_search_on, SP_SEARCH_ITERATIONS)

sp_inline s64 sp_find_any(struct sp_scratch *c, u64 string, u64 part)
{
	volatile struct sp_finding *work = sp_start_finding(c, string, part);

	sp_search_on_repeatedly(c);
	return sp_search_on(c) == SP_FOUND ? (s64)work->start : -1;
}

SP_SUBPROGRAM(sp_find_any, a, b)

sp_inline bool sp_replace_on(struct sp_scratch *c)
{
	volatile struct sp_finding *work = SP_WORK(struct sp_finding);
	enum sp_progress progress = sp_search_on(c);

	if (progress != SP_FOUND)
		return progress == SP_NOT_FOUND;
	sp_append_bytes(c, work->result, work->string + 8 + work->copied, work->start - work->copied);
	sp_append(c, work->result, SP_ANY_STRING(work->replacement));
	work->copied = work->start += sp_text(c, work->part)->length;
	work->same = 0;
	return false;
}

SP_STEPS(sp_replace_on, SP_SEARCH_ITERATIONS)

sp_inline s64 sp_replace_any(struct sp_scratch *c, u64 result, u64 string, u64 old, u64 new)
{
	volatile struct sp_finding *work = sp_start_finding(c, string, old);

	work->result = result;
	work->replacement = new;
	work->copied = 0;
	sp_truncate(c, result, 0);
	if (sp_text(c, old)->length)
		sp_replace_on_repeatedly(c);
	return sp_append_bytes(c, result, string + 8 + work->copied,
			       sp_text(c, string)->length - work->copied);
}

SP_SUBPROGRAM(sp_replace_any, a, b, d, e)

#define sp_find(c, string, part) SP_CALL(sp_find_any, (string).at, (part).at)
#define sp_replace(c, to, string, old, new) \
	SP_CALL(sp_replace_any, to, (string).at, (old).at, (new).at)
#else
/* The part is a literal. */
sp_inline s64 sp_find(struct sp_scratch *c, struct sp_string string, struct sp_string part)
{
	const char *text = sp_text(c, string.at)->text, *wanted = sp_text(c, part.at)->text;
	s64 last = sp_length(c, string) - part.most, start;

	sp_unrolled for (start = 0; start + part.most <= string.most; start++) {
		bool is_same = true;

		sp_unrolled for (u64 same = 0; same < part.most; same += 8)
			is_same = is_same && sp_starts_alike(text + start + same, wanted + same,
							     part.most - same);
		if (is_same)
			break;
	}
	*(volatile u64 *)&c->word = start;
	start = *(volatile u64 *)&c->word;
	return start | sp_sign_mask(last - start);
}
#endif

#endif
