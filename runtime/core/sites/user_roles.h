/* What a uprobe is for. Role, in translator/probes/sites.py, explains each. */
#ifndef SP_USER_ROLES_H
#define SP_USER_ROLES_H

#include "core/types.h"

enum sp_user_role {
	SP_HIT,
	SP_CALL,
	SP_RETURN,
	SP_SHARED_RETURN,
	SP_RETURN_ADDRESS,
	SP_JUMP_OUT,
	SP_UNWIND,
	SP_REENTRY,
	SP_NO_REENTRY,
};

/* Another tracer's trampoline starts a page, and may stand for any address. So may 0. */
#define sp_may_be_same_return(one, other) ({			\
	u64 first = (one), second = (other);			\
								\
	first == second || !(first & 0xfff) || !(second & 0xfff);	\
})

/* No two goroutines are closer than 256 bytes, and no stack has over a gigabyte. */
#define sp_place_in_goroutine(goroutine, top, stack) (((u64)(goroutine) << 22) + ((top) - (stack)))

/* Takes a count, the name of the first such function, and what else might help. */
#define SP_UNSEEN_RETURNS "%llu of the returns that follow a tail call could not be seen, among " \
	"them one of %s: the caller's code could not be probed%s"

/* The probe of a return address may lie this far beyond it, past what the kernel cannot step. */
#define SP_LONGEST_DETOUR 32
#define sp_is_at_return_address(here, address) \
	((here) - (address) <= SP_LONGEST_DETOUR || sp_may_be_same_return(here, address))

/* A thread waits this long for its return address to be probed. */
#define SP_LONGEST_PLACING_MS 3000

#endif
