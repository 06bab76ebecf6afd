#include "runner/output/recording.h"

#define POLYNOMIAL 0xedb88320

/* What each byte adds when `row` more bytes follow it, so that four can be taken at once. */
static u32 table[4][256];

static void fill_table(void)
{
	for (u32 byte = 0; byte < 256; byte++) {
		u32 rest = byte;

		for (int row = 0; row < 4; row++) {
			for (int bit = 0; bit < 8; bit++)
				rest = rest >> 1 ^ (rest & 1 ? POLYNOMIAL : 0);
			table[row][byte] = rest;
		}
	}
}

u32 add_to_checksum(u32 checksum, const void *bytes, size_t size)
{
	const u8 *at = bytes;
	u32 rest = ~checksum;

	if (!table[0][1])
		fill_table();
	for (; size >= 4; size -= 4, at += 4) {
		rest ^= at[0] | at[1] << 8 | at[2] << 16 | (u32)at[3] << 24;
		rest = table[3][rest & 0xff] ^ table[2][rest >> 8 & 0xff] ^
		       table[1][rest >> 16 & 0xff] ^ table[0][rest >> 24];
	}
	while (size--)
		rest = rest >> 8 ^ table[0][(rest ^ *at++) & 0xff];
	return ~rest;
}
