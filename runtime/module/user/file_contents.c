#include <linux/elf.h>
#include <linux/highmem.h>
#include <linux/jhash.h>
#include <linux/pagemap.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "module/compat/compat.h"
#include "module/user/file_contents.h"

#define LONGEST_INSTRUCTION 16

/* No page has these hashes. */
enum { NOT_NOTED, NOT_CACHED };

static u32 cached_hash(struct inode *inode, pgoff_t index)
{
	struct page *page = find_get_page(inode->i_mapping, index);
	/* Stripping a file changes its ELF header. */
	u32 skipped = index ? 0 : sizeof(Elf64_Ehdr);
	u32 hash = NOT_CACHED;

	if (page && PageUptodate(page)) {
		void *bytes = kmap_atomic(page);

		hash = max_t(u32, jhash2(bytes + skipped, (PAGE_SIZE - skipped) / 4, 0), NOT_CACHED + 1);
		kunmap_atomic(bytes);
	}
	if (page)
		put_page(page);
	return hash;
}

/* A read may take the inode's lock, so it cannot be done under contents->lock or by a filter. */
static void bring_into_cache(struct sp_file_contents *contents, pgoff_t index)
{
	loff_t position = (loff_t)index << PAGE_SHIFT;
	char byte;

	kernel_read(contents->file, &byte, 1, &position);
	cond_resched();
}

static void note_pages(struct sp_file_contents *contents, loff_t start, loff_t end)
{
	pgoff_t limit = min_t(u64, (end + PAGE_SIZE - 1) >> PAGE_SHIFT, contents->page_count);

	for (pgoff_t index = start >> PAGE_SHIFT; index < limit; index++) {
		if (contents->hashes[index] != NOT_NOTED)
			continue;
		bring_into_cache(contents, index);
		WRITE_ONCE(contents->hashes[index], cached_hash(contents->inode, index));
	}
}

bool sp_note_contents(struct sp_file_contents *contents, struct file *file, struct inode *inode,
		      u64 identity_size)
{
	*contents = (struct sp_file_contents){
		.file = file,
		.inode = inode,
		.page_count = (i_size_read(inode) + PAGE_SIZE - 1) >> PAGE_SHIFT,
		.is_same = true,
		.ctime = inode_get_ctime(inode),
	};
	mutex_init(&contents->lock);
	contents->hashes = kvcalloc(contents->page_count, sizeof(u32), GFP_KERNEL | __GFP_NOWARN);
	if (contents->hashes)
		note_pages(contents, 0, identity_size);
	return contents->hashes;
}

void sp_note_instruction(struct sp_file_contents *contents, loff_t offset)
{
	note_pages(contents, offset, offset + LONGEST_INSTRUCTION);
}

void sp_forget_contents(struct sp_file_contents *contents)
{
	kvfree(contents->hashes);
}

static bool has_new_ctime(const struct sp_file_contents *contents)
{
	struct timespec64 ctime = inode_get_ctime(contents->inode);

	return !timespec64_equal(&ctime, &contents->ctime);
}

static void compare(struct sp_file_contents *contents)
{
	struct timespec64 now = current_time(contents->inode);
	bool is_presumed_same = contents->is_same && !has_new_ctime(contents);
	bool differs = false, is_complete = true;

	contents->ctime = inode_get_ctime(contents->inode);
	contents->is_settled = !timespec64_equal(&now, &contents->ctime) &&
			       !inode_is_open_for_write(contents->inode);
	for (pgoff_t index = 0; index < contents->page_count && !differs; index++) {
		u32 noted = READ_ONCE(contents->hashes[index]), hash;

		if (noted == NOT_NOTED)
			continue;
		hash = cached_hash(contents->inode, index);
		is_complete &= hash != NOT_CACHED;
		differs = hash != NOT_CACHED && hash != noted;
		cond_resched();
	}
	contents->is_same = !differs && (is_complete || is_presumed_same);
	contents->was_doubted |= !differs && !contents->is_same;
	contents->compared_for = current->pid;
	contents->compared_at = jiffies;
}

/* One mmap() asks once for each probe. */
static bool is_up_to_date(const struct sp_file_contents *contents)
{
	if (has_new_ctime(contents))
		return false;
	if (contents->is_settled && !inode_is_open_for_write(contents->inode))
		return true;
	return contents->compared_for == current->pid &&
	       time_before_eq(jiffies, contents->compared_at + 1);
}

bool sp_contents_are_same(struct sp_file_contents *contents)
{
	bool is_same;

	mutex_lock(&contents->lock);
	if (!is_up_to_date(contents))
		compare(contents);
	is_same = contents->is_same;
	mutex_unlock(&contents->lock);
	return is_same;
}

bool sp_review_contents(struct sp_file_contents *contents)
{
	bool is_sound;

	for (pgoff_t index = 0; index < contents->page_count; index++)
		if (contents->hashes[index] != NOT_NOTED)
			bring_into_cache(contents, index);
	mutex_lock(&contents->lock);
	compare(contents);
	is_sound = contents->is_same && !contents->was_doubted;
	mutex_unlock(&contents->lock);
	return is_sound;
}
