/*
 * Many probes on functions' entries, armed together. Where a kprobe rests on ftrace, the kernel
 * walks all of its functions several times to arm each one, and again to disarm it. So these stay
 * disabled, which still has the kernel vet their addresses, and one ftrace callback serves them all.
 */
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/sort.h>

#include "module/probes/kprobe_set.h"
#include "core/platform.h"
#include "core/session.h"

#if defined(CONFIG_KPROBES_ON_FTRACE) && defined(CONFIG_X86)
#include "module/compat/ftrace.h"

struct member {
	unsigned long address;
	struct kprobe *kprobe;
};

static struct member *members;
static unsigned long *addresses;
static u32 member_count;
static bool is_registered;

static const struct member *first_at(unsigned long address)
{
	u32 low = 0, high = member_count;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (members[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return &members[low];
}

static void on_entry(unsigned long address, unsigned long caller, struct ftrace_ops *ops,
		     struct ftrace_regs *wrapped)
{
	struct pt_regs *registers = ftrace_get_regs(wrapped);
	unsigned long resumes_at = instruction_pointer(registers);

	/* Handlers see what they would at a breakpoint. One more member, of zeros, ends the search. */
	instruction_pointer_set(registers, address + sizeof(kprobe_opcode_t));
	for (const struct member *member = first_at(address); member->address == address; member++)
		member->kprobe->pre_handler(member->kprobe, registers);
	instruction_pointer_set(registers, resumes_at);
}

static struct ftrace_ops ops = {
	.func = on_entry,
	.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_RECURSION,
};

static bool take(struct kprobe *kprobe)
{
	/* Only a kprobe is told when a module goes, and another takes its place. */
	if (!kprobe_ftrace(kprobe) || (unsigned long)kprobe->addr >= MODULES_VADDR)
		return false;
	/* A function that is known by name may have turned out to have several copies. */
	if (member_count == sp_kernel_site_count)
		return false;
	members[member_count++] = (struct member){ (unsigned long)kprobe->addr, kprobe };
	return true;
}

/* Those at one address run in the script's order, which is that of their places in memory. */
static int compare(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->kprobe > b->kprobe) - (a->kprobe < b->kprobe);
}

/* The newest callback runs first, so these see the return address that a return probe replaces. */
static int start(void)
{
	u32 count = 0;
	int error;

	/* An empty filter would mean every function. */
	if (!member_count)
		return 0;
	sort(members, member_count, sizeof(*members), compare, NULL);
	for (u32 i = 0; i < member_count; i++)
		if (!i || members[i].address != members[i - 1].address)
			addresses[count++] = members[i].address;
	error = sp_set_ftrace_filter(&ops, addresses, count) ?: register_ftrace_function(&ops);
	is_registered = !error;
	return error;
}

/* Returns once no callback is running. */
static void stop(void)
{
	if (is_registered)
		unregister_ftrace_function(&ops);
	is_registered = false;
	if (member_count)
		sp_free_ftrace_filter(&ops);
	member_count = 0;
}

static void disarm(void)
{
	sp_platform_free(members);
	sp_platform_free(addresses);
}

static bool arm(void)
{
	static const struct sp_entry_batch batch = { take, start, stop };

	members = sp_platform_allocate((sp_kernel_site_count + 1) * sizeof(*members));
	addresses = sp_platform_allocate(sp_kernel_site_count * sizeof(*addresses));
	if (!members || !addresses) {
		disarm();
		return sp_refuse(ENOMEM, "cannot allocate the script's kernel probes");
	}
	sp_entry_batch = &batch;
	return true;
}

#else

static void disarm(void)
{
}

static bool arm(void)
{
	return true;
}

#endif

const struct sp_family sp_entry_batch_family = { .arm = arm, .disarm = disarm };
