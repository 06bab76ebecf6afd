#include <linux/atomic.h>
#include <linux/delay.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include "module/arch/arch.h"
#include "module/memory_limit.h"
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

bool sp_memory_is_plentiful(void)
{
	return atomic64_read(&allocated) >> PAGE_SHIFT < si_mem_available();
}

/* Not GFP_ATOMIC, whose reserves the machine's drivers need more. */
void *sp_allocate_at_once(u32 size)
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
