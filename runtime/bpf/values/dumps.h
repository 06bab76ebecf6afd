/* %m and %M in sprintf. They return false after a NUL, which ends the string. */
#ifndef SP_BPF_DUMPS_H
#define SP_BPF_DUMPS_H

#include "bpf/values/format.h"

sp_inline bool sp_put_memory(struct sp_scratch *c, u64 to, struct sp_string blob, u64 how)
{
	s64 length = sp_length(c, blob), before = sp_width(how) - length;
	char *text = sp_text(c, blob.at)->text;
	/* Copied onto itself, it tells where its first NUL is. */
	s64 kept = (s64)bpf_probe_read_kernel_str(text, sp_length_in_range(length) + 1, (u64)text) - 1;

	sp_pad(c, to, sp_flag(how) != '-', SP_SPACES_AT, before);
	SP_CALL(sp_add_bytes, to, blob.at + 8, kept);
	sp_pad(c, to, sp_flag(how) == '-' && kept == length, SP_SPACES_AT, before);
	return kept == length && sp_flag(how) != '0';
}

#if SP_HAS_CALLS
struct sp_dumping {
	u8 pair[8];
	u64 result;
	u64 blob;
	u64 next;
};

sp_inline bool sp_dump_byte(struct sp_scratch *c)
{
	volatile struct sp_dumping *work = SP_WORK(struct sp_dumping);
	u64 byte = sp_byte(c, work->blob, work->next);

	if (work->next++ >= sp_text(c, work->blob)->length)
		return true;
	work->pair[0] = sp_hex_digit(byte >> 4, 'a');
	work->pair[1] = sp_hex_digit(byte & 15, 'a');
	return sp_append_bytes(c, work->result, SP_WORK_AT, 2);
}

SP_STEPS(sp_dump_byte, 33)

sp_inline bool sp_put_hex(struct sp_scratch *c, u64 to, u64 blob, u64 how)
{
	volatile struct sp_dumping *work = SP_WORK(struct sp_dumping);
	s64 spaces = sp_width(how) - 2 * sp_text(c, blob)->length;

	sp_pad(c, to, sp_flag(how) != '-', SP_SPACES_AT, spaces);
	work->result = to;
	work->blob = blob;
	work->next = 0;
	sp_dump_byte_repeatedly(c);
	sp_pad(c, to, sp_flag(how) == '-', SP_SPACES_AT, spaces);
	return sp_flag(how) != '0';
}

SP_SUBPROGRAM(sp_put_hex, a, b, d)

#define sp_put_hex_dump(c, to, blob, how) SP_CALL(sp_put_hex, to, (blob).at, how)

/* As many whole bytes of the blob as fit. */
sp_inline void sp_hex_of(struct sp_scratch *c, u64 to, u64 blob)
{
	sp_truncate(c, to, 0);
	SP_CALL(sp_put_hex, to, blob, 0);
	sp_truncate(c, to, sp_text(c, to)->length & ~1ULL);
}
#endif

#endif
