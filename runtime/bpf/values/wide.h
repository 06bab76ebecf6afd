/* UTF-16 and UTF-32 in the probed code's memory, as core/memory/memory_text.c reads them. */
#ifndef SP_BPF_WIDE_H
#define SP_BPF_WIDE_H

#include "bpf/values/memory.h"

#define SP_HIGH_SURROGATES 0xd800
#define SP_LOW_SURROGATES 0xdc00

struct sp_widening {
	u64 bytes;	/* of one character in UTF-8 */
	u64 result;
	u64 in_user_space;
	u64 next;
	u64 unit_size;
};

sp_inline u64 sp_read_code_point(struct sp_scratch *c)
{
	volatile struct sp_widening *work = SP_WORK(struct sp_widening);
	u64 code = sp_read_number(c, work->in_user_space, work->next, work->unit_size), low;

	if (c->failure || work->unit_size != 2 || (code & ~0x3ff) != SP_HIGH_SURROGATES)
		return code;
	low = sp_read_number(c, work->in_user_space, work->next + 2, 2);
	if ((low & ~0x3ff) != SP_LOW_SURROGATES)
		return code;
	work->next += 2;
	return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
}

sp_inline bool sp_add_code_point(struct sp_scratch *c)
{
	volatile struct sp_widening *work = SP_WORK(struct sp_widening);
	u64 code = sp_read_code_point(c), bytes = 0;
	u64 length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;

	if (c->failure || !code)
		return true;
	if (code > 0x10ffff || (code & ~0x7ff) == SP_HIGH_SURROGATES) {
		sp_fail(c, work->unit_size == 2 ? SP_BAD_UTF_16 : SP_BAD_UTF_32, work->next);
		return true;
	}
	if (sp_text(c, work->result)->length + length >= SP_MAX_STRING)
		return true;
	sp_unrolled for (u64 i = 1; i < 4; i++) {
		if (i < length) {
			bytes = (bytes | 0x80 | (code & 0x3f)) << 8;
			code >>= 6;
		}
	}
	work->bytes = bytes | code | (length == 1 ? 0 : 0xf00 >> length & 0xff);
	work->next += work->unit_size;
	sp_append_bytes(c, work->result, SP_WORK_AT, length);
	return false;
}

SP_STEPS(sp_add_code_point, 33)

sp_inline s64 sp_widen(struct sp_scratch *c, u64 result, u64 in_user_space, u64 address, u64 unit_size)
{
	volatile struct sp_widening *work = SP_WORK(struct sp_widening);

	work->result = result;
	work->in_user_space = in_user_space;
	work->next = address;
	work->unit_size = unit_size;
	sp_truncate(c, result, 0);
	return sp_add_code_point_repeatedly(c);
}

SP_SUBPROGRAM(sp_widen, a, b, d, e)

#define sp_wide_string(c, ...) SP_CALL(sp_widen, __VA_ARGS__)

#endif
