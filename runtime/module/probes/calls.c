#include <linux/binfmts.h>
#include <linux/hash.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/spinlock.h>

#include "module/probes/calls.h"
#include "module/compat/compat.h"
#include "module/event.h"
#include "module/sites.h"
#include "module/events/tracepoints.h"
#include "core/platform.h"

#define CHAIN_BITS 12
#define BATCH 64U
#define FEWEST_CALLS 256U
#define MOST_CALLS SZ_128K
#define UNWIND_COUNTERS 256

struct batch {
	struct batch *next;
	s64 calls[];
};

static DEFINE_RAW_SPINLOCK(lock);
static struct hlist_head *chains;
static LIST_HEAD(spare);
static LIST_HEAD(by_age);
static u32 spare_count;
/* The last that was freed on each CPU, which spares most calls the lock twice. */
static DEFINE_PER_CPU(struct sp_call *, at_hand);

static DEFINE_MUTEX(growth_lock);
static struct batch *batches;
static u32 call_size, call_count, most_calls;

u32 *sp_unwinds(void)
{
	static u32 counters[UNWIND_COUNTERS];

	return &counters[current->pid % UNWIND_COUNTERS];
}

/* Half stay spare, as a fork copies calls where nothing can be allocated. */
static bool should_grow(void)
{
	return READ_ONCE(call_count) < READ_ONCE(most_calls) &&
	       2 * READ_ONCE(spare_count) <= READ_ONCE(call_count);
}

static void add_spare(struct sp_call *call)
{
	raw_spin_lock(&lock);
	list_add(&call->in_age, &spare);
	spare_count++;
	raw_spin_unlock(&lock);
}

static void grow(void)
{
	struct batch *batch;
	u32 count;

	mutex_lock(&growth_lock);
	count = min(BATCH, most_calls - call_count);
	if (!should_grow())
		goto unlock;
	batch = sp_platform_allocate(sizeof(*batch) + (u64)count * call_size);
	if (!batch) {
		WRITE_ONCE(most_calls, call_count);
		goto unlock;
	}
	batch->next = batches;
	batches = batch;
	WRITE_ONCE(call_count, call_count + count);
	while (count--)
		add_spare((void *)batch->calls + count * call_size);
unlock:
	mutex_unlock(&growth_lock);
}

/* The next five need the lock. */

static struct hlist_head *chain_of(pid_t process, unsigned long stack)
{
	return &chains[hash_long(stack ^ process, CHAIN_BITS)];
}

static void put_in(struct sp_call *call)
{
	hlist_add_head(&call->in_chain, chain_of(call->process, call->stack));
	list_add_tail(&call->in_age, &by_age);
}

static void take_out(struct sp_call *call)
{
	hlist_del(&call->in_chain);
	list_del(&call->in_age);
}

static void discard(struct sp_call *call)
{
	take_out(call);
	list_add(&call->in_age, &spare);
	spare_count++;
}

static struct sp_call *take_spare(void)
{
	struct sp_call *call = list_first_entry_or_null(&spare, struct sp_call, in_age);

	if (!call) {
		sp_count_missed(1);
		return NULL;
	}
	list_del(&call->in_age);
	spare_count--;
	return call;
}

static noinline struct sp_call *spare_or_oldest(void)
{
	struct sp_call *call;

	if (unlikely(should_grow()))
		grow();
	raw_spin_lock(&lock);
	if (unlikely(!spare_count) && !list_empty(&by_age)) {
		discard(list_first_entry(&by_age, struct sp_call, in_age));
		sp_count_missed(1);
	}
	call = take_spare();
	raw_spin_unlock(&lock);
	return call;
}

struct sp_call *sp_new_call(const void *owner, unsigned long stack)
{
	struct sp_call *call = this_cpu_xchg(at_hand, NULL) ?: spare_or_oldest();

	if (!call)
		return NULL;
	call->process = current->tgid;
	call->thread = current->pid;
	call->stack = stack;
	call->owner = owner;
	call->return_address = 0;
	call->has_left = call->is_unseen = false;
	return call;
}

/* With a stated limit, every record must be within reach of every CPU. */
void sp_free_call(struct sp_call *call)
{
	if (!sp_limits.kretactive)
		call = this_cpu_xchg(at_hand, call);
	if (call)
		add_spare(call);
}

void sp_keep_call(struct sp_call *call)
{
	raw_spin_lock(&lock);
	put_in(call);
	raw_spin_unlock(&lock);
}

/* Whether tail calls have led from one call of a function to the next. */
static bool leads_to(const struct sp_call *older, const struct sp_call *call)
{
	return older->has_left && !older->is_unseen && older->unwinds == call->unwinds &&
	       older->kept_registers == call->kept_registers;
}

void sp_begin_call(struct sp_call *call)
{
	struct hlist_node *next;
	struct sp_call *older;

	raw_spin_lock(&lock);
	hlist_for_each_entry_safe(older, next, chain_of(call->process, call->stack), in_chain) {
		bool has_same_caller = sp_may_be_same_return(older->return_address, call->return_address);

		/* A note of a reentry has no return address. */
		if (older->process != call->process || older->stack != call->stack ||
		    !older->return_address || (has_same_caller && older->owner != call->owner))
			continue;
		if (has_same_caller && leads_to(older, call))
			break;
		discard(older);
	}
	put_in(call);
	raw_spin_unlock(&lock);
}

struct sp_call *sp_take_call(const void *owner, unsigned long stack)
{
	pid_t process = current->tgid;
	struct sp_call *call;

	raw_spin_lock(&lock);
	hlist_for_each_entry(call, chain_of(process, stack), in_chain) {
		if (call->stack == stack && call->process == process &&
		    (owner ? call->owner == owner : call->has_left)) {
			take_out(call);
			break;
		}
	}
	raw_spin_unlock(&lock);
	return call;
}

static void forget_thread(pid_t thread)
{
	struct sp_call *call, *next;

	raw_spin_lock(&lock);
	list_for_each_entry_safe(call, next, &by_age, in_age)
		if (call->thread == thread)
			discard(call);
	raw_spin_unlock(&lock);
}

static void on_fork(sp_unused void *data, struct task_struct *parent, struct task_struct *child)
{
	struct sp_call *call, *copy;

	if (!thread_group_leader(child))
		return;
	raw_spin_lock(&lock);
	list_for_each_entry(call, &by_age, in_age) {
		if (call->thread != parent->pid || !(copy = take_spare()))
			continue;
		memcpy(copy, call, call_size);
		copy->process = copy->thread = child->pid;
		copy->is_unseen = false;
		put_in(copy);
	}
	raw_spin_unlock(&lock);
}

static void on_exec(sp_unused void *data, sp_unused struct task_struct *task, pid_t former_id,
		    sp_unused struct linux_binprm *program)
{
	forget_thread(former_id);
}

static void on_exit(sp_unused void *data, struct task_struct *task SP_EXIT_GROUP_DEAD)
{
	forget_thread(task->pid);
}

static struct sp_hook hooks[] = {
	SP_HOOK(sched_process_fork, on_fork),
	SP_HOOK(sched_process_exec, on_exec),
	SP_HOOK(sched_process_exit, on_exit),
};

static void disarm(void)
{
	for (u32 i = 0; i < ARRAY_SIZE(hooks); i++)
		sp_detach_hook(&hooks[i]);
}

static bool arm(void)
{
	bool armed = true;

	for (u32 i = 0; i < sp_user_site_count; i++)
		call_size = max(call_size, sp_user_sites[i].entry.size);
	call_size = ALIGN(sizeof(struct sp_call) + call_size, sizeof(s64));
	most_calls = sp_limits.kretactive ?: clamp_t(u32, SZ_16M / call_size, FEWEST_CALLS, MOST_CALLS);
	chains = sp_platform_allocate(sizeof(*chains) << CHAIN_BITS);
	grow();
	if (!chains || !batches)
		return sp_refuse(0, "there is not enough memory to follow calls to their returns");
	for (u32 i = 0; armed && i < ARRAY_SIZE(hooks); i++)
		armed = sp_attach_hook(&hooks[i]);
	if (!armed)
		disarm();
	return armed;
}

static void unload(void)
{
	if (chains)
		sp_wait_for_hooks();
	sp_platform_free(chains);
	while (batches) {
		struct batch *batch = batches;

		batches = batch->next;
		sp_platform_free(batch);
	}
}

const struct sp_family sp_call_family = { .arm = arm, .disarm = disarm, .unload = unload };
