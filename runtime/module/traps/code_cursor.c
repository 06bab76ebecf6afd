/*
 * The caches are maintained as the kernel does for the instructions that its uprobes copy: see
 * __flush_ptrace_access() in arch/arm/mm/flush.c, and sync_icache_aliases() in arch/arm64/mm/flush.c.
 * Neither is exported. Both clean the data cache by the kernel's address, and then invalidate the
 * instruction cache: the whole of it, if it may alias. This takes it that it always may.
 */
#include <linux/highmem.h>
#include <linux/sched/signal.h>
#include <linux/smp.h>
#include <asm/cacheflush.h>

#include "module/compat/compat.h"
#include "module/traps/code_cursor.h"

#ifdef CONFIG_ARM
#define clean_and_invalidate flush_icache_range

/* As v7_flush_icache_all() does: a processor that is built to be alone has only ICIALLU. */
static void invalidate_instruction_caches(void)
{
	if (num_possible_cpus() > 1)
		asm volatile("mcr p15, 0, %0, c7, c1, 0" : : "r"(0) : "memory");	/* ICIALLUIS */
	else
		asm volatile("mcr p15, 0, %0, c7, c5, 0" : : "r"(0) : "memory");
	dsb(ish);
}
#elif SP_HAVE_CACHES_CLEAN_INVAL
/* flush_icache_range() would interrupt every processor for each word. */
#define clean_and_invalidate caches_clean_inval_pou
#define invalidate_instruction_caches icache_inval_all_pou
#else
#define clean_and_invalidate __flush_icache_range
#define invalidate_instruction_caches __flush_icache_all
#endif

/*
 * The interrupt makes each processor drop the instructions that it has fetched. QEMU's may have been
 * translating the old ones, and then keep that translation until the same words are written again.
 */
static void overtake_other_processors(const struct sp_code_cursor *cursor)
{
	if (cursor->mm == current->mm && atomic_read(&cursor->mm->mm_users) == 1)
		return;
	kick_all_cpus_sync();
	for (u32 at = round_down(cursor->first_written, 4); at <= cursor->last_written; at += 4)
		atomic_or(0, cursor->bytes + at);
}

static void leave_page(struct sp_code_cursor *cursor)
{
	if (!cursor->page)
		return;
	if (cursor->is_writable)
		overtake_other_processors(cursor);
	kunmap(cursor->page);
	if (cursor->is_writable)
		set_page_dirty_lock(cursor->page);
	put_page(cursor->page);
	cursor->page = NULL;
}

/* Only a write gives the process a copy of its own. */
static void *reach(struct sp_code_cursor *cursor, unsigned long address, bool will_write)
{
	struct page *page;

	if (!cursor->page || cursor->start != (address & PAGE_MASK) || will_write > cursor->is_writable) {
		leave_page(cursor);
		cond_resched();
		if (sp_get_remote_page(cursor->mm, address, FOLL_FORCE | (will_write ? FOLL_WRITE : 0),
				       &page) != 1)
			return NULL;
		cursor->page = page;
		cursor->bytes = kmap(page);
		cursor->start = address & PAGE_MASK;
		cursor->is_writable = will_write;
		cursor->first_written = cursor->last_written = offset_in_page(address);
	}
	return cursor->bytes + offset_in_page(address);
}

bool sp_read_code(struct sp_code_cursor *cursor, unsigned long address, u32 size, u32 *value)
{
	void *place = reach(cursor, address, false);

	if (place)
		*value = size == 2 ? *(u16 *)place : *(u32 *)place;
	return place;
}

bool sp_write_code(struct sp_code_cursor *cursor, unsigned long address, u32 size, u32 value)
{
	void *place = reach(cursor, address, true);

	if (!place)
		return false;
	if (size == 2)
		WRITE_ONCE(*(u16 *)place, value);
	else
		WRITE_ONCE(*(u32 *)place, value);
	clean_and_invalidate((unsigned long)place, (unsigned long)place + size);
	cursor->first_written = min_t(u32, cursor->first_written, offset_in_page(address));
	cursor->last_written = max_t(u32, cursor->last_written, offset_in_page(address));
	cursor->has_written = true;
	return true;
}

void sp_finish_code(struct sp_code_cursor *cursor)
{
	leave_page(cursor);
	if (cursor->has_written)
		invalidate_instruction_caches();
	cursor->has_written = false;
}
