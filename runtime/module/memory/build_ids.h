/* The build-id of a file, where nothing may sleep. */
#ifndef SP_BUILD_IDS_H
#define SP_BUILD_IDS_H

#include <linux/fs.h>

#define SP_BUILD_ID_TEXT_SIZE (2 * 64 + 1)

/* In hexadecimal. It looks only in the page cache, where exec has just put the file's start. */
bool sp_cached_build_id(const struct inode *inode, char text[SP_BUILD_ID_TEXT_SIZE]);

#endif
