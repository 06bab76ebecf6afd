#include <linux/compat.h>
#include <linux/cred.h>
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/pid.h>
#include <linux/sched.h>
#include <linux/sched/loadavg.h>
#include <linux/sched/task.h>
#include <linux/timekeeping.h>
#include <linux/timex.h>
#include <linux/uidgid.h>

#include "module/event.h"
#include "core/syscalls/events.h"
#include "core/system.h"

#define CREDENTIAL(c, id) ((c)->task ? task_cred_xxx(sp_task(c), id) : current_cred_xxx(id))

s64 sp_ppid(struct sp_context *c)
{
	pid_t parent;

	rcu_read_lock();
	parent = pid_alive(sp_task(c)) ? rcu_dereference(sp_task(c)->real_parent)->tgid : 0;
	rcu_read_unlock();
	return parent;
}

s64 sp_load_average(sp_unused struct sp_context *c, s64 index)
{
	return READ_ONCE(avenrun[index]);
}

SP_DEFINE_READER(uid, __kuid_val(CREDENTIAL(c, uid)))
SP_DEFINE_READER(euid, __kuid_val(CREDENTIAL(c, euid)))
SP_DEFINE_READER(gid, __kgid_val(CREDENTIAL(c, gid)))
SP_DEFINE_READER(egid, __kgid_val(CREDENTIAL(c, egid)))
SP_DEFINE_READER(cpu, raw_smp_processor_id())
SP_DEFINE_READER(task_current, (unsigned long)sp_task(c))
SP_DEFINE_READER(any_task, (unsigned long)&init_task)
SP_DEFINE_READER(syscall_abi, !!in_compat_syscall())
SP_DEFINE_READER(user_word_size, (u64)TASK_SIZE_OF(sp_task(c)) > 1ULL << 32 ? 8 : 4)
/* The fast clocks take no lock, so they are safe in a probe on the timekeeping code itself. */
SP_DEFINE_READER(wall_clock_ns, ktime_get_real_fast_ns())
SP_DEFINE_READER(monotonic_clock_ns, ktime_get_mono_fast_ns())
SP_DEFINE_READER(jiffies, jiffies)
SP_DEFINE_READER(hz, HZ)
SP_DEFINE_READER(cycles, get_cycles())
