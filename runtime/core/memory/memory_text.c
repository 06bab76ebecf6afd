#include "core/memory/memory_text.h"

#include "core/values/buffer.h"
#include "core/memory/memory.h"
#include "core/values/quote.h"

static u32 read_unit(struct sp_context *c, bool in_user_space, u64 address, u32 size)
{
	return in_user_space ? sp_read_user(c, address, size) : sp_read_kernel(c, address, size);
}

void sp_quoted_bytes(struct sp_context *c, struct sp_buffer *result, s64 in_user_space,
		     s64 address, s64 count, s64 limit)
{
	struct sp_quoter quoter = sp_start_quoting(result, limit, true);

	for (s64 done = 0; done < count && !quoter.is_cut && !c->failure;) {
		u8 ahead[4] = { 0 };

		/* Only a byte past ASCII can have more of its character after it. */
		for (u32 i = 0; i < sizeof(ahead) && i < count - done && !c->failure; i++) {
			ahead[i] = read_unit(c, in_user_space, (u64)address + done + i, 1);
			if (ahead[i] < 0x80)
				break;
		}
		done += sp_quote_character(&quoter, ahead);
	}
	sp_finish_quoting(&quoter);
}

/* False if there is no room for all of it. */
static bool append_utf8(struct sp_buffer *result, u32 code)
{
	u32 length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	char bytes[4];

	if (result->length + length >= sp_script.max_string)
		return false;
	for (u32 i = length - 1; i; i--, code >>= 6)
		bytes[i] = 0x80 | (code & 0x3f);
	bytes[0] = length == 1 ? code : 0xf00 >> length | code;
	sp_append(result, (struct sp_str){ bytes, length });
	return true;
}

#define HIGH_SURROGATES 0xd800
#define LOW_SURROGATES 0xdc00

static bool is_among(u32 code, u32 surrogates)
{
	return (code & ~0x3ff) == surrogates;
}

void sp_wide_string(struct sp_context *c, struct sp_buffer *result, s64 in_user_space, s64 address,
		    s64 unit_size)
{
	sp_truncate(result, 0);
	for (u64 next = address;; next += unit_size) {
		u32 code = read_unit(c, in_user_space, next, unit_size);

		if (!c->failure && unit_size == 2 && is_among(code, HIGH_SURROGATES)) {
			u32 low = read_unit(c, in_user_space, next + 2, 2);

			if (is_among(low, LOW_SURROGATES)) {
				code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
				next += 2;
			}
		}
		if (c->failure || !code)
			return;
		if (!sp_is_character(code)) {
			sp_fail(c, "invalid UTF-%d character U+%X at %p", SP_NUMBER(8 * unit_size),
				SP_NUMBER(code), SP_NUMBER(next));
			return;
		}
		if (!append_utf8(result, code))
			return;
	}
}

void sp_write_string(struct sp_context *c, s64 in_user_space, s64 address, struct sp_str string)
{
	for (u32 i = 0; i <= string.length && !c->failure; i++)
		if (in_user_space)
			sp_write_user(c, (u64)address + i, 1, string.text[i]);
		else
			sp_write_kernel(c, (u64)address + i, 1, string.text[i]);
}
