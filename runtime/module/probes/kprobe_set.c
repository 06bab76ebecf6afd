/* A set of kprobes and kretprobes that are placed and removed together. */
#include <linux/kprobes.h>

#include "module/compat/compat.h"
#include "module/event.h"
#include "module/stacks/kernel_calls.h"
#include "module/probes/kprobe_set.h"
#include "module/memory_limit.h"
#include "core/platform.h"

#define FEW_SITES 64
/* Generously: a pool's header for one CPU, and the kernel's own records of a vmalloc(). */
#define POOL_HEADER 64
#define VMALLOC_RECORDS 512

/* A plain probe uses only kretprobe.kp. */
struct sp_kprobe {
	struct kretprobe kretprobe;
	const struct sp_kernel_site *site;
	unsigned long load_bias;
	atomic_long_t faults;
};

const struct sp_call_watcher *sp_call_watcher;

static int on_hit(struct kprobe *kprobe, struct pt_regs *registers)
{
	struct sp_kprobe *probe = container_of(kprobe, struct sp_kprobe, kretprobe.kp);
	const struct sp_site *site = probe->site->site;

	sp_fire(site, site->handler,
		(struct sp_frame){ registers, .load_bias = probe->load_bias, .is_kprobe = true });
	return 0;
}

/* Before 5.14, the kernel counts each guarded read that faults in a handler as a missed hit. */
#if SP_HAVE_KPROBE_FAULT_HANDLER
static int on_fault(struct kprobe *kprobe, sp_unused struct pt_regs *registers, sp_unused int trap)
{
	atomic_long_inc(&container_of(kprobe, struct sp_kprobe, kretprobe.kp)->faults);
	return 0;
}

#define count_faults(kprobe) ((kprobe)->fault_handler = on_fault)
#else
#define count_faults(kprobe) do { } while (0)
#endif

static unsigned long misses_of(struct sp_kprobe *probe)
{
	long by_kprobe = probe->kretprobe.kp.nmissed - atomic_long_read(&probe->faults);

	return max(by_kprobe, 0L) + probe->kretprobe.nmissed;
}

static struct sp_kprobe *probe_of(struct kretprobe_instance *call)
{
	struct kretprobe *kretprobe = get_kretprobe(call);

	return kretprobe ? container_of(kretprobe, struct sp_kprobe, kretprobe) : NULL;
}

static struct sp_frame frame_of(struct sp_kprobe *probe, struct kretprobe_instance *call,
				struct pt_regs *registers, bool is_return)
{
	return (struct sp_frame){
		.registers = registers,
		.load_bias = probe->load_bias,
		.saved = PTR_ALIGN(&call->data[sizeof(struct sp_kernel_call)], sizeof(s64)),
		.is_return = is_return,
		.is_kprobe = true,
	};
}

/* Anything but 0 tells the kernel not to follow this call. */
static int on_call(struct kretprobe_instance *call, struct pt_regs *registers)
{
	struct sp_kprobe *probe = probe_of(call);
	struct sp_frame frame;

	if (!probe)
		return 1;
	frame = frame_of(probe, call, registers, false);
	if (probe->site->entry.handler && !sp_fire_entry(probe->site->site, &probe->site->entry, frame))
		return 1;
	if (sp_call_watcher)
		sp_call_watcher->begin(sp_call_before(frame.saved),
				       (unsigned long)probe->kretprobe.kp.addr, registers);
	return 0;
}

static int on_return(struct kretprobe_instance *call, struct pt_regs *registers)
{
	struct sp_kprobe *probe = probe_of(call);
	struct sp_frame frame;

	if (!probe)
		return 0;
	frame = frame_of(probe, call, registers, true);
	sp_fire(probe->site->site, probe->site->site->handler, frame);
	if (sp_call_watcher)
		sp_call_watcher->end(sp_call_before(frame.saved));
	return 0;
}

/* Every task that sleeps inside the function holds an instance, so be generous where it is cheap. */
static int calls_to_follow(const struct sp_kprobe_set *set, const struct sp_kernel_site *site)
{
	int usual = max(set->site_count <= FEW_SITES ? 256U : 15U, 6 * num_possible_cpus());

	return site->max_active ?: sp_limits.kretactive ?: usual;
}

static size_t data_size_of(const struct sp_kernel_site *site)
{
	if (!site->entry.handler && !sp_call_watcher)
		return 0;
	return sizeof(struct sp_kernel_call) + site->entry.size + sizeof(s64);
}

/* Since 6.7 each possible CPU has a pool of instances, with a ring for all of them, in whole pages. */
static u64 memory_for_calls(const struct sp_kprobe_set *set, const struct sp_kernel_site *site)
{
	size_t instance = sizeof(struct kretprobe_instance) + data_size_of(site), pool;
	u32 calls = calls_to_follow(set, site), cpus = num_possible_cpus();

	if (!SP_HAVE_OBJECT_POOLS)
		return (u64)calls * roundup_pow_of_two(instance);
	pool = POOL_HEADER + roundup_pow_of_two(calls) * sizeof(void *) + DIV_ROUND_UP(calls, cpus) * instance;
	return (u64)cpus * (PAGE_ALIGN(pool) + VMALLOC_RECORDS);
}

static bool reserve_for_calls(struct sp_kprobe_set *set)
{
	u64 size = 0;

	for (u32 i = 0; i < set->site_count; i++)
		size += set->sites[i].on_return ? memory_for_calls(set, &set->sites[i]) : 0;
	if (!sp_reserve_memory(size))
		return false;
	set->reserved = size;
	return true;
}

sp_cold bool sp_create_kprobes(struct sp_kprobe_set *set, const struct sp_kernel_site *sites, u32 count)
{
	*set = (struct sp_kprobe_set){
		.sites = sites,
		.site_count = count,
		.probes = sp_platform_allocate(count * sizeof(*set->probes)),
		.entries = sp_platform_allocate(count * sizeof(*set->entries)),
		.returns = sp_platform_allocate(count * sizeof(*set->returns)),
	};
	if (set->probes && set->entries && set->returns && reserve_for_calls(set))
		return true;
	sp_destroy_kprobes(set);
	return false;
}

/*
 * The probes at one address run newest first. Return probes go in first, so that the others still
 * see the return address that these replace; the others go in last to first, to run in order.
 */
const struct sp_kernel_site *sp_next_kprobe(struct sp_kprobe_set *set)
{
	while (set->turn < 2 * set->site_count) {
		bool is_for_returns = set->turn < set->site_count;
		u32 number = is_for_returns ? set->turn : 2 * set->site_count - 1 - set->turn;

		set->turn++;
		if (set->sites[number].on_return == is_for_returns)
			return &set->sites[number];
	}
	return NULL;
}

static int place_entry(struct sp_kprobe_set *set, struct kprobe *kprobe)
{
	int error;

	kprobe->flags = set->batch ? KPROBE_FLAG_DISABLED : 0;
	error = register_kprobe(kprobe);
	if (error)
		return error;
	set->entries[set->entry_count++] = kprobe;
	return !set->batch || set->batch->take(kprobe) ? 0 : enable_kprobe(kprobe);
}

sp_cold int sp_place_kprobe(struct sp_kprobe_set *set, const struct sp_kernel_site *site,
		    unsigned long address, unsigned long load_bias)
{
	struct sp_kprobe *probe = &set->probes[site - set->sites];
	struct kretprobe *kretprobe = &probe->kretprobe;
	int error;

	probe->site = site;
	probe->load_bias = load_bias;
	kretprobe->kp.symbol_name = site->symbol;
	kretprobe->kp.addr = site->symbol ? NULL : (kprobe_opcode_t *)address;
	if (!site->on_return) {
		kretprobe->kp.pre_handler = on_hit;
		count_faults(&kretprobe->kp);
		return place_entry(set, &kretprobe->kp);
	}

	kretprobe->handler = on_return;
	kretprobe->maxactive = calls_to_follow(set, site);
	kretprobe->data_size = data_size_of(site);
	kretprobe->entry_handler = kretprobe->data_size ? on_call : NULL;
	error = register_kretprobe(kretprobe);
	if (error)
		return error;
	count_faults(&kretprobe->kp);	/* Registering clears it. */
	set->returns[set->return_count++] = kretprobe;
	return 0;
}

sp_cold void sp_destroy_kprobes(struct sp_kprobe_set *set)
{
	if (set->batch)
		set->batch->stop();
	if (set->entry_count)
		unregister_kprobes(set->entries, set->entry_count);
	if (set->return_count)
		unregister_kretprobes(set->returns, set->return_count);
	for (u32 i = 0; set->probes && i < set->site_count; i++)
		sp_count_missed(misses_of(&set->probes[i]));
	sp_release_memory(set->reserved);
	sp_platform_free(set->probes);
	sp_platform_free(set->entries);
	sp_platform_free(set->returns);
	*set = (struct sp_kprobe_set){ 0 };
}
