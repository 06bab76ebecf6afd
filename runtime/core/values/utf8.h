#ifndef SP_UTF8_H
#define SP_UTF8_H

#include "core/types.h"

/* Of the first character, or 0 if it is not UTF-8: overlong, a surrogate, or past U+10FFFF. */
static inline u32 sp_character_size(const u8 *at, u32 left)
{
	static const u32 least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	u32 size = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
	u32 code = *at & (0x7f >> size);

	if (*at < 0x80)
		return 1;
	if (*at < 0xc0 || *at > 0xf4 || size > left)
		return 0;
	for (u32 i = 1; i < size; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	return code < least[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : size;
}

#endif
