#include <linux/delay.h>
#include <linux/highmem.h>
#include <linux/magic.h>
#include <linux/pagemap.h>
#include <linux/ptrace.h>
#include <linux/sched.h>

#include "module/memory/absent_pages.h"
#include "module/event.h"
#include "module/memory/vma_tree.h"

#define MOST_MICROSECONDS_FOR_A_LOCK 200

enum outcome {
	COPIED,
	UNMAPPED,	/* the page table has no entry, so the data is the file's, or zeros */
	ABSENT,
	BAD,
};

/* Unlocking may wake a task. Code that runs with interrupts on holds no lock which that needs. */
static bool may_lock(const struct sp_context *c)
{
	if (in_interrupt())
		return false;
#ifdef interrupts_enabled
	/* ARM's kprobes turn interrupts off themselves. */
	if (c->registers && !c->is_return && interrupts_enabled((struct pt_regs *)c->registers))
		return true;
#endif
	return !sp_found_interrupts_masked(c);
}

/* The holder may be the code that the probe has interrupted. */
#define lock_soon(trylock) ({					\
	u32 left = MOST_MICROSECONDS_FOR_A_LOCK;		\
								\
	while (!(trylock) && --left)				\
		udelay(1);					\
	left > 0;						\
})

/* Reading a device's memory can have effects. */
static bool find_readable_vma(unsigned long address, struct sp_vma *vma)
{
	return sp_vma_at(address, vma) && (vma->flags & (VM_READ | VM_IO | VM_PFNMAP)) == VM_READ;
}

static enum outcome copy_from_page(char *to, struct page *page, unsigned long from, u32 size)
{
	char *mapped = kmap_atomic(page);
	long error = copy_from_kernel_nofault(to, mapped + offset_in_page(from), size);

	kunmap_atomic(mapped);
	return error ? ABSENT : COPIED;
}

/*
 * Most ARM processors fault on a resident page that the kernel has marked idle, as it does all of a
 * new child's. This finds one in any context, except with two-level page tables.
 */
static bool copy_from_idle_page(sp_unused char *to, sp_unused unsigned long from, sp_unused u32 size)
{
	bool copied = false;
#if defined(CONFIG_ARM64) || defined(CONFIG_ARM_LPAE)
	struct page *page;

	if (get_user_pages_fast_only(from & PAGE_MASK, 1, 0, &page) == 1) {
		copied = copy_from_page(to, page, from, size) == COPIED;
		put_page(page);
	}
#endif
	return copied;
}

/* A page is present and yet faults if it is idle, or while NUMA balancing watches it. */
static enum outcome copy_by_pte(struct mm_struct *mm, pmd_t pmd, char *to, unsigned long from, u32 size)
{
	spinlock_t *lock = pte_lockptr(mm, &pmd);
	enum outcome outcome = ABSENT;
	pte_t *table, pte;

	if (!lock_soon(spin_trylock(lock)))
		return ABSENT;
	table = kmap_atomic(pmd_page(pmd));
	pte = table[pte_index(from)];
	kunmap_atomic(table);
	if (pte_none(pte))
		outcome = UNMAPPED;
	else if (pte_present(pte) && pfn_valid(pte_pfn(pte)))
		outcome = copy_from_page(to, pte_page(pte), from, size);
	spin_unlock(lock);
	return outcome;
}

/* The kernel empties an entry for a moment when it changes it, so only its lock makes one certain. */
static enum outcome walk_page_table(struct mm_struct *mm, char *to, unsigned long from, u32 size)
{
	pgd_t *pgd = pgd_offset(mm, from);
	spinlock_t *lock;
	pmd_t *at, pmd;
	p4d_t *p4d;
	pud_t *pud;

	if (pgd_none(*pgd))
		return UNMAPPED;
	p4d = p4d_offset(pgd, from);
	if (p4d_none(*p4d))
		return UNMAPPED;
	pud = pud_offset(p4d, from);
	if (pud_none(*pud))
		return UNMAPPED;
	if (pud_bad(*pud))
		return ABSENT;
	at = pmd_offset(pud, from);
	lock = pmd_lockptr(mm, at);
	if (!lock_soon(spin_trylock(lock)))
		return ABSENT;
	pmd = *at;
	spin_unlock(lock);
	if (pmd_none(pmd))
		return UNMAPPED;
	return pmd_present(pmd) && !pmd_bad(pmd) ? copy_by_pte(mm, pmd, to, from, size) : ABSENT;
}

static enum outcome copy_by_page_table(char *to, unsigned long from, u32 size)
{
	struct mm_struct *mm = current->mm;
	enum outcome outcome;

	if (!lock_soon(mmap_read_trylock(mm)))
		return ABSENT;
	outcome = walk_page_table(mm, to, from, size);
	mmap_read_unlock(mm);
	return outcome;
}

/*
 * The page cache that backs `vma`, or NULL. Only file systems that map it as it is have map_pages.
 * An inode is freed by RCU, so one that is still mapped after we found it lasts until we are done.
 */
static struct address_space *page_cache_of(const struct sp_vma *vma)
{
	struct address_space *cache;
	struct sp_vma again;
	void *map_pages;

	if (!vma->file || !vma->operations || !sp_peek(&map_pages, &vma->operations->map_pages) ||
	    !map_pages || !sp_peek(&cache, &vma->file->f_mapping))
		return NULL;
	return sp_vma_at(vma->start, &again) && again.file == vma->file ? cache : NULL;
}

static enum outcome copy_zeros(char *to, u32 size)
{
	memset(to, 0, size);
	return COPIED;
}

static enum outcome copy_from_page_cache(struct address_space *cache, u64 offset, char *to, u32 size)
{
	pgoff_t index = offset >> PAGE_SHIFT;
	enum outcome outcome = ABSENT;
	struct page *page;

	if ((offset & ~(u64)(PAGE_SIZE - 1)) >= (u64)i_size_read(cache->host))
		return BAD;
	/* Shared anonymous memory is such a file. A page of it in swap leaves an entry. */
	if (cache->host->i_sb->s_magic == TMPFS_MAGIC && !xa_load(&cache->i_pages, index))
		return copy_zeros(to, size);
	page = pagecache_get_page(cache, index, 0, 0);
	if (!page)
		return ABSENT;
	if (PageUptodate(page) && !PageHWPoison(page))
		outcome = copy_from_page(to, page, offset, size);
	put_page(page);
	return outcome;
}

static enum outcome copy_within_page(struct sp_context *c, char *to, unsigned long from, u32 size)
{
	struct address_space *cache;
	struct sp_vma vma;

	if (current->mm && copy_from_idle_page(to, from, size))
		return COPIED;
	from = untagged_addr(from);
	if (!find_readable_vma(from, &vma))
		return BAD;
	if (!may_lock(c) || (vma.flags & VM_HUGETLB))
		return ABSENT;

	/* A mapping with no page of its own needs none of the process's locks. */
	cache = page_cache_of(&vma);
	if (vma.has_private_pages || vma.has_userfaultfd || (vma.operations && !cache)) {
		/* A prefetch must bring the page in: the read after it may find these locks taken. */
		enum outcome outcome = c->may_restart ? ABSENT : copy_by_page_table(to, from, size);

		if (outcome != UNMAPPED)
			return outcome;
	}
	if (vma.has_userfaultfd)
		return ABSENT;
	if (cache)
		return copy_from_page_cache(cache, vma.offset + (from - vma.start), to, size);
	return vma.operations ? ABSENT : copy_zeros(to, size);
}

bool sp_copy_without_faulting(struct sp_context *c, char *to, unsigned long from, u32 size)
{
	enum outcome outcome = COPIED;

	preempt_disable_notrace();	/* begin and end probes need it, as their RCU read-side section */
	for (u32 done = 0, part; done < size && outcome == COPIED; done += part) {
		part = min_t(u32, size - done, PAGE_SIZE - offset_in_page(from + done));
		/* Of two pages, only one may have faulted. */
		if (part == size || copy_from_user_nofault(to + done, (const void __user *)from + done, part))
			outcome = copy_within_page(c, to + done, from + done, part);
		c->absent_address = outcome == ABSENT ? from + done : 0;
	}
	preempt_enable_notrace();
	return outcome == COPIED;
}

/* The program itself serves the faults of a userfaultfd, perhaps in this very thread. */
bool sp_fault_in(unsigned long address)
{
	struct sp_vma vma;
	bool is_safe;
	char byte;

	rcu_read_lock();
	is_safe = find_readable_vma(untagged_addr(address), &vma) && !vma.has_userfaultfd;
	rcu_read_unlock();
	return is_safe && !copy_from_user(&byte, (const void __user *)address, 1);
}
