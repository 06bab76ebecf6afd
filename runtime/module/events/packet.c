#include <linux/skbuff.h>

#include "module/compat/compat.h"
#include "module/events/packet.h"
#include "core/values/buffer.h"
#include "core/values/quote.h"

static const struct sk_buff *buffer_of(struct sp_context *c)
{
	return (void *)(unsigned long)c->arguments[SP_PACKET_BUFFER];
}

static int from_data(struct sp_context *c, s64 offset)
{
	return (int)c->arguments[SP_PACKET_ORIGIN] + offset;
}

s64 sp_packet_address(struct sp_context *c, s64 offset)
{
	return (unsigned long)(buffer_of(c)->data + from_data(c, offset));
}

s64 sp_packet_number(struct sp_context *c, s64 offset, s64 size)
{
	const struct sk_buff *buffer = buffer_of(c);
	int start = from_data(c, offset);
	__be64 number = 0;

	if (start < -(int)skb_headroom(buffer) || size > (s64)sizeof(number) ||
	    skb_copy_bits(buffer, start, (u8 *)(&number + 1) - size, size))
		return 0;
	return be64_to_cpu(number);
}

void sp_packet_hex(struct sp_context *c, struct sp_buffer *result)
{
	u32 count = min(buffer_of(c)->len, (sp_script.max_string - 1) / 2);
	/* The digits never overtake the bytes that they are made from. */
	char *bytes = result->text + count;

	if (skb_copy_bits(buffer_of(c), 0, bytes, count))
		count = 0;
	for (u32 i = 0; i < count; i++)
		hex_byte_pack(result->text + 2 * i, bytes[i]);
	sp_truncate(result, 2 * count);
}

void sp_packet_quoted(struct sp_context *c, struct sp_buffer *result)
{
	struct sp_quoter quoter = sp_start_quoting(result, 0, true);
	u32 length = buffer_of(c)->len;

	for (u32 at = 0; at < length && !quoter.is_cut;) {
		u8 character[5] = { 0 };

		if (skb_copy_bits(buffer_of(c), at, character, min(length - at, 4U)))
			break;
		at += sp_quote_character(&quoter, character);
	}
	sp_finish_quoting(&quoter);
}
