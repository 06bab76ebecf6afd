/* What most scripts ask about a task. */
#include <linux/bitops.h>
#include <linux/sched.h>
#include <asm/byteorder.h>

#include "module/event.h"
#include "core/values/buffer.h"
#include "core/values/bytes.h"
#include "core/system.h"

/* The task may be renaming itself, so the length is that of the copy. */
static __always_inline void name_of(const struct task_struct *task, struct sp_buffer *name)
{
	__builtin_memcpy(name->text, task->comm, TASK_COMM_LEN);
	for (u32 at = 0; at < TASK_COMM_LEN; at += sizeof(u64)) {
		u64 word = le64_to_cpu((__force __le64)sp_eight_at(name->text + at));
		u64 nuls = (word - 0x0101010101010101) & ~word & 0x8080808080808080;

		if (likely(nuls)) {
			name->length = at + __ffs64(nuls) / BITS_PER_BYTE;
			return;
		}
	}
	sp_truncate(name, TASK_COMM_LEN - 1);
}

void sp_execname(struct sp_context *c, struct sp_buffer *name)
{
	name_of(sp_task(c), name);
}

void sp_pexecname(struct sp_context *c, struct sp_buffer *name)
{
	rcu_read_lock();
	if (pid_alive(sp_task(c)))
		name_of(rcu_dereference(sp_task(c)->real_parent), name);
	else
		sp_truncate(name, 0);
	rcu_read_unlock();
}

SP_DEFINE_READER(pid, sp_task(c)->tgid)
SP_DEFINE_READER(tid, sp_task(c)->pid)
