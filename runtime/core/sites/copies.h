/*
 * The copies of the kernel functions that a script knows only by name: the static functions that
 * share the name, the compiler's clones, and the pieces that it has split off. Each runtime shows
 * this the running kernel's symbols. probes/kernel/pieces.py does the same with a file's.
 */
#ifndef SP_COPIES_H
#define SP_COPIES_H

#include "core/stacks/image.h"

enum sp_copy_kind {
	SP_WHOLE,
	SP_CLONE,		/* its arguments may differ from the source's */
	SP_PIECE,		/* a .part, which only callers that have inlined the rest go to */
	SP_SHARED_PIECE,	/* the function goes on in it too, so its callers are probed instead */
	SP_CALL_OF_PIECE,	/* on x86, perhaps only bytes that look like one */
	SP_COLD_CODE,
};

struct sp_copy {
	struct sp_copy *next;
	u64 address;
	u32 size;
	enum sp_copy_kind kind;
};

/* What a site's handlers can make sense of. Reach, in translator/probes/sites.py, has the same. */
enum sp_reach { SP_WHOLE_ONLY, SP_CLONES_TOO, SP_PIECES_TOO };

enum sp_copy_use { SP_NO_ENTRY, SP_PROBED, SP_MISSED };

#define SP_MOST_CODE_READ 64
typedef bool sp_code_reader(void *to, u64 address, u32 size);

/* Those that give false have run out of memory. */
bool sp_create_copies(u32 name_count);
void sp_seek_copies(const char *name);
bool sp_note_symbol(const char *symbol, u64 address, u32 size);
bool sp_find_calls_of_pieces(enum sp_machine machine, sp_code_reader *read);
void sp_destroy_copies(void);

/* NULL if the kernel's image has no code of that name. */
const struct sp_copy *sp_copies_of(const char *name);
enum sp_copy_use sp_use_of(const struct sp_copy *copy, enum sp_reach reach, bool on_return);

/* Takes the first such function's name, and SP_AND_OTHERS or "". */
#define SP_MISSED_COPIES "the compiler has changed how some calls of %s%s are made, so a probe " \
	"that reads arguments or awaits the return misses those; use kernel.function, with DWARF"
#define SP_AND_OTHERS " and of other functions"

#endif
