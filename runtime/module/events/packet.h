/* The packet of a netfilter probe, whether or not it is in one piece. */
#ifndef SP_PACKET_H
#define SP_PACKET_H

#include "core/context.h"

/* c->arguments. */
enum sp_packet_argument {
	SP_PACKET_HOOK,
	SP_PACKET_BUFFER,
	SP_PACKET_IN,
	SP_PACKET_OUT,
	SP_PACKET_VERDICT,	/* which a handler may change */
	SP_PACKET_ORIGIN,	/* where the family's header is, from the buffer's data */
	SP_PACKET_ARGUMENTS,
};

/* Offsets count from the family's header, which for a bridge is Ethernet's. */
s64 sp_packet_address(struct sp_context *c, s64 offset);
/* Up to 8 bytes in network order; 0 if the packet ends before they do. */
s64 sp_packet_number(struct sp_context *c, s64 offset, s64 size);
/* The buffer's data in hexadecimal, or as a quoted string; as much as fits. */
void sp_packet_hex(struct sp_context *c, struct sp_buffer *result);
void sp_packet_quoted(struct sp_context *c, struct sp_buffer *result);

#endif
