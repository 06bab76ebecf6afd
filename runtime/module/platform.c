#include <linux/atomic.h>
#include <linux/delay.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include "module/memory_limit.h"
#include "core/platform.h"

static u64 allocated;

/* kvzalloc() prefers kmalloc(), which rounds up to a power of two. */
static bool would_waste_pages(u64 size)
{
	return size > 2 * PAGE_SIZE && size < KMALLOC_MAX_SIZE &&
	       roundup_pow_of_two(size) - size >= size / 4;
}

/* A script that wants most of the machine is refused before the OOM killer has to act. */
sp_cold bool sp_reserve_memory(u64 size)
{
	struct sysinfo memory;

	si_meminfo(&memory);
	if ((allocated + size) >> PAGE_SHIFT > memory.totalram / 2)
		return false;
	allocated += size;
	return true;
}

void sp_release_memory(u64 size)
{
	allocated -= size;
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

void sp_platform_delay_us(u32 microseconds)
{
	udelay(microseconds);
}

bool sp_platform_exchange_if(int *word, int expected, int value)
{
	return cmpxchg(word, expected, value) == expected;
}
