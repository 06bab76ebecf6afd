/* tokenize(). At SP_TOKENS_AT is how far it has come, and then the string that it works through. */
#ifndef SP_BPF_TOKENS_H
#define SP_BPF_TOKENS_H

#include "bpf/values/text.h"

#define SP_INPUT_AT (SP_TOKENS_AT + 8)

struct sp_tokenizing {
	u64 delimiters;
	u64 tried;	/* of the delimiters, against the byte at `end` */
	u64 start;
	u64 end;
};

sp_inline bool sp_try_delimiter(struct sp_scratch *c)
{
	volatile struct sp_tokenizing *work = SP_WORK(struct sp_tokenizing);
	u64 byte = sp_byte(c, SP_INPUT_AT, work->end);
	u64 delimiter = sp_byte(c, work->delimiters, work->tried++);

	if (work->end >= sp_text(c, SP_INPUT_AT)->length)
		return true;
	if (delimiter && delimiter != byte)
		return false;
	if (delimiter && work->start < work->end)
		return true;
	work->start += delimiter != 0;
	work->end++;
	work->tried = 0;
	return false;
}

SP_STEPS(sp_try_delimiter, SP_MAX_STRING + 1)

sp_inline s64 sp_cut_token(struct sp_scratch *c, u64 token, u64 input, u64 delimiters)
{
	volatile struct sp_tokenizing *work = SP_WORK(struct sp_tokenizing);

	if (sp_text(c, input)->length) {
		sp_assign(c, SP_INPUT_AT, SP_ANY_STRING(input));
		SP_LONG(SP_TOKENS_AT) = 0;
	}
	work->delimiters = delimiters;
	work->tried = 0;
	work->start = work->end = SP_LONG(SP_TOKENS_AT);
	sp_try_delimiter_repeatedly(c);
	sp_assign_part(c, token, SP_INPUT_AT, work->start, work->end - work->start);
	SP_LONG(SP_TOKENS_AT) = sp_least(work->end + 1, sp_text(c, SP_INPUT_AT)->length);
	return 0;
}

SP_SUBPROGRAM(sp_cut_token, a, b, d)

#define sp_next_token(c, to, input, delimiters) \
	SP_CALL(sp_cut_token, to, (input).at, (delimiters).at)

#endif
