/* What the core asks of the kernel, which is mostly memory: see core/platform.h. */
#include <linux/atomic.h>
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include "module/arch/arch.h"
#include "module/event.h"
#include "module/growth.h"
#include "module/memory_limit.h"
#include "core/maps/map.h"
#include "core/platform.h"

static atomic64_t allocated;

/* kvzalloc() prefers kmalloc(), which rounds up to a power of two. */
static bool would_waste_pages(u64 size)
{
	return size > 2 * PAGE_SIZE && size < KMALLOC_MAX_SIZE &&
	       roundup_pow_of_two(size) - size >= size / 4;
}

/* A script that wants most of the machine is refused before the OOM killer has to act. */
sp_cold bool sp_reserve_memory(u64 size)
{
	if ((u64)atomic64_add_return(size, &allocated) >> PAGE_SHIFT <= totalram_pages() / 2)
		return true;
	sp_release_memory(size);
	return false;
}

void sp_release_memory(u64 size)
{
	atomic64_sub(size, &allocated);
}

/* Whether the script still holds less than the machine has left. */
static bool memory_is_plentiful(void)
{
	return atomic64_read(&allocated) >> PAGE_SHIFT < si_mem_available();
}

/* For an interrupt's handler. Not GFP_ATOMIC, whose reserves the machine's drivers need more. */
static void *allocate_at_once(u32 size)
{
	void *block;

	if (!sp_reserve_memory(size))
		return NULL;
	block = kzalloc(size, GFP_NOWAIT | __GFP_NOWARN);
	if (!block)
		sp_release_memory(size);
	return block;
}

sp_cold void *sp_platform_allocate(u64 size)
{
	void *block;

	if (size > INT_MAX || !sp_reserve_memory(size))
		return NULL;
	block = would_waste_pages(size) ? vzalloc(size) :
					  kvzalloc(size ?: 1, GFP_KERNEL | __GFP_NOWARN);
	if (!block)
		sp_release_memory(size);
	return block;
}

void sp_platform_free(void *memory)
{
	kvfree(memory);
}

u64 sp_platform_now_ns(void)
{
	return ktime_get_mono_fast_ns();
}

/* The hint lets an emulator or a hypervisor run the processor that is waited for. */
void sp_platform_delay_us(u32 microseconds)
{
	sp_yield_processor();
	udelay(microseconds);
}

bool sp_platform_exchange_if(int *word, int expected, int value)
{
	return cmpxchg(word, expected, value) == expected;
}

/*
 * What follows gives memory to the arrays that have no stated size.
 *
 * A probe may be inside the allocator, so each array keeps room ahead. A handler that uses some of it
 * interrupts its own CPU, which refills the room before that CPU's next hits can drain it. A worker
 * adds more, for the times when no memory can be had without sleeping.
 */
#define FEWEST_IN_BLOCK 4

static DEFINE_RAW_SPINLOCK(extension_lock);

/* What kmalloc() would give anyway. */
u64 sp_platform_block_size(u32 element_size, u32 padding)
{
	return max(PAGE_SIZE, roundup_pow_of_two(padding + FEWEST_IN_BLOCK * element_size));
}

/* One handler can add an element for each of its statements. An interrupt's work stays short. */
static u32 wanted_room(const struct sp_map *map, bool may_sleep)
{
	u32 least = clamp_t(s64, sp_limits.maxaction, SP_INITIAL_CAPACITY / 2, SP_INITIAL_CAPACITY);

	return may_sleep ? least + READ_ONCE(map->highest_used) / 8 : least;
}

static bool is_short_of_room(const struct sp_map *map)
{
	return sp_map_room(map) < wanted_room(map, true) / 4 * 3;
}

static bool may_have_more(const struct sp_map *map)
{
	return READ_ONCE(map->capacity) < SP_INITIAL_CAPACITY || memory_is_plentiful();
}

static bool extend(struct sp_map *map, bool may_sleep)
{
	struct sp_block *block;
	unsigned long flags;

	if (!may_have_more(map))
		return false;
	block = may_sleep ? sp_platform_allocate(map->block_size) : allocate_at_once(map->block_size);
	if (!block)
		return false;
	raw_spin_lock_irqsave(&extension_lock, flags);
	sp_map_extend(map, block);
	raw_spin_unlock_irqrestore(&extension_lock, flags);
	return true;
}

static bool refill(struct sp_map *map, bool may_sleep)
{
	while (sp_map_room(map) < wanted_room(map, may_sleep)) {
		if (!extend(map, may_sleep))
			return false;
		if (may_sleep)
			cond_resched();
	}
	return true;
}

static void refill_all(bool may_sleep)
{
	for (u32 i = 0; i < sp_script.global_count; i++) {
		struct sp_map *map = sp_script.globals[i].map;

		if (map && map->grows && is_short_of_room(map))
			refill(map, may_sleep);
	}
}

static void refill_in_worker(__always_unused struct work_struct *work)
{
	refill_all(true);
}

static DECLARE_WORK(worker, refill_in_worker);

/* PREEMPT_RT's allocator takes sleeping locks, whatever the flags. */
static void refill_in_interrupt(__always_unused struct irq_work *work)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		refill_all(false);
	queue_work(system_highpri_wq, &worker);
}

static DEFINE_PER_CPU(struct irq_work, interrupt);

/* Wherever an interrupt could have come and allocated, so can a handler. */
static bool may_allocate(const struct sp_context *c)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || in_nmi())
		return false;
	return c->will_retry || !sp_found_interrupts_masked(c);
}

bool sp_platform_grow(struct sp_context *c, struct sp_map *map)
{
	if (!is_short_of_room(map))
		return true;
	if (!c || c->may_sleep)
		return refill(map, true);
	irq_work_queue(this_cpu_ptr(&interrupt));
	return sp_map_room(map) || (may_allocate(c) && extend(map, false));
}

sp_cold void sp_prepare_growth(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		init_irq_work(per_cpu_ptr(&interrupt, cpu), refill_in_interrupt);
}

sp_cold void sp_stop_growth(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		irq_work_sync(per_cpu_ptr(&interrupt, cpu));
	cancel_work_sync(&worker);
}
