/* Tells a later run whether anyone is left to unload this module: see SP_ABANDONED_NAME. */
#ifndef SP_OWNERS_H
#define SP_OWNERS_H

#include <linux/types.h>

/* As the module loads. False if the process that loads it has been killed already. */
bool sp_note_owners(void);

#endif
