/*
 * A thread may be in a slot at any time, or have one in a signal's frame, so none is ever unmapped or
 * changed. A slot depends only on an instruction and its address. So every run uses those that
 * earlier runs have left, and a process holds no more after a thousand runs than after one.
 *
 * An area has a power of two of slots, and then a hash table of twice as many of their numbers.
 * When it is full, a larger one takes its place. Changing any of this needs a new name for it.
 */
#include <linux/file.h>
#include <linux/hash.h>
#include <linux/mman.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>

#include "module/compat/compat.h"
#include "module/traps/code_cursor.h"
#include "module/traps/slots.h"

#define FIRST_ORDER 7
#define LAST_ORDER 15
#define CACHE_BITS 8

/* Slot 0 holds only the number of the last one in use. */
struct slot {
	u32 address;	/* with bit 0 set for Thumb code */
	u32 original;
	u32 code[14];
};

/* Its start, with its order in the low bits. */
typedef u32 area_t;

#define start_of(area) ((area) & PAGE_MASK)
#define order_of(area) ((area) & ~PAGE_MASK)
#define slot_count(area) (1U << order_of(area))
#define slot_at(area, number) (start_of(area) + (number) * (u32)sizeof(struct slot))
#define entry_at(area, hash) (slot_at(area, slot_count(area)) + 2 * ((hash) & (2 * slot_count(area) - 1)))
#define size_for(order) PAGE_ALIGN((sizeof(struct slot) + 4) << (order))
#define user_pointer(type, address) ((type __user *)(unsigned long)(address))

/* The area that an address space has used last, under a tag in the high half. */
static atomic64_t recent[1 << CACHE_BITS];

static u32 tag_of_process(void)
{
	return hash_32((u32)(unsigned long)current->mm + current->tgid, 32) + current->self_exec_id;
}

static area_t recent_area(void)
{
	u32 tag = tag_of_process();
	u64 entry = atomic64_read(&recent[hash_32(tag, CACHE_BITS)]);

	return upper_32_bits(entry) == tag ? lower_32_bits(entry) : 0;
}

static void remember(area_t area)
{
	u32 tag = tag_of_process();

	atomic64_set(&recent[hash_32(tag, CACHE_BITS)], (u64)tag << 32 | area);
}

/* The process can write over its area, so nothing here is trusted. */
static __always_inline u32 find_slot(area_t area, u32 key, u32 original)
{
	for (u32 hash = key >> 1; hash < (key >> 1) + slot_count(area); hash++) {
		struct slot __user *slot;
		u32 address, bits;
		u16 number;

		if (get_user(number, user_pointer(u16, entry_at(area, hash))) || !number)
			break;
		slot = user_pointer(struct slot, slot_at(area, number & (slot_count(area) - 1)));
		if (!get_user(address, &slot->address) && address == key &&
		    !get_user(bits, &slot->original) && bits == original)
			return (unsigned long)slot->code;
	}
	return 0;
}

static u32 order_of_mapping(const struct vm_area_struct *mapping)
{
	if (!mapping->vm_file || mapping->vm_pgoff ||
	    (mapping->vm_flags & (VM_EXEC | VM_MAYSHARE)) != VM_EXEC ||
	    strcmp(mapping->vm_file->f_path.dentry->d_name.name, SP_SLOT_AREA_NAME))
		return 0;
	for (u32 order = FIRST_ORDER; order <= LAST_ORDER; order++)
		if (size_for(order) == i_size_read(file_inode(mapping->vm_file)))
			return size_for(order) == mapping->vm_end - mapping->vm_start ? order : 0;
	return 0;
}

/* The largest that has room. Otherwise the result has no start, and the order for a new one. */
static area_t find_area(struct sp_code_cursor *cursor, u32 *used)
{
	area_t best = 0, wanted = FIRST_ORDER;
	struct vm_area_struct *each;

	for (each = find_vma(cursor->mm, 0); each; each = find_vma(cursor->mm, each->vm_end)) {
		u32 order = order_of_mapping(each), last;

		if (order <= order_of(best) || !sp_read_code(cursor, each->vm_start, 4, &last))
			continue;
		wanted = clamp_t(u32, order + 2, wanted, LAST_ORDER);
		if (last < (1U << order) - 1) {
			best = each->vm_start | order;
			*used = last;
		}
	}
	return best ?: wanted;
}

/* Just behind where the process's own mappings start from, so that those go where they would have. */
static unsigned long out_of_the_way(u32 size)
{
	unsigned long base = current->mm->mmap_base;

	return base > TASK_SIZE / 2 ? base + size : base - 2 * size;
}

static bool map_area(u32 order)
{
	u32 size = size_for(order);
	struct file *file = shmem_file_setup(SP_SLOT_AREA_NAME, size, SP_NO_VMA_FLAGS);
	unsigned long start;

	if (IS_ERR(file))
		return false;
	start = vm_mmap(file, out_of_the_way(size), size, PROT_READ | PROT_EXEC, MAP_PRIVATE, 0);
	fput(file);
	return !IS_ERR_VALUE(start);
}

static bool fill(struct sp_code_cursor *cursor, u32 start, u32 key, const struct sp_displaced *displaced)
{
	u32 code_words = displaced->word_count - displaced->address_count;
	bool is_written = sp_write_code(cursor, start, 4, key) &&
			  sp_write_code(cursor, start + 4, 4, displaced->original);

	for (u32 i = 0; is_written && i < displaced->word_count; i++)
		is_written = sp_write_code(cursor, start + offsetof(struct slot, code) + 4 * i, 4,
					   displaced->words[i] + (i < code_words ? 0 : key & ~1));
	sp_finish_code(cursor);
	return is_written;
}

/* The slot's code, or 0. Another thread may have added it meanwhile. */
static u32 add_slot(struct sp_code_cursor *cursor, area_t area, u32 used, u32 key,
		    const struct sp_displaced *displaced)
{
	for (u32 hash = key >> 1; hash < (key >> 1) + slot_count(area); hash++) {
		u32 number, slot, address, bits;

		if (!sp_read_code(cursor, entry_at(area, hash), 2, &number))
			break;
		slot = slot_at(area, number ? number & (slot_count(area) - 1) : used + 1);
		if (!number)
			return sp_write_code(cursor, start_of(area), 4, used + 1) &&
			       fill(cursor, slot, key, displaced) &&
			       sp_write_code(cursor, entry_at(area, hash), 2, used + 1) ?
			       slot + offsetof(struct slot, code) : 0;
		if (sp_read_code(cursor, slot, 4, &address) && address == key &&
		    sp_read_code(cursor, slot + 4, 4, &bits) && bits == displaced->original)
			return slot + offsetof(struct slot, code);
	}
	return 0;
}

/* The mmap lock keeps out other threads, other runs and fork. */
static u32 add_to_any_area(u32 key, const struct sp_displaced *displaced, area_t *area)
{
	struct sp_code_cursor cursor = { current->mm };
	u32 code = 0, used = 0;

	mmap_write_lock(cursor.mm);
	*area = find_area(&cursor, &used);
	if (start_of(*area))
		code = add_slot(&cursor, *area, used, key, displaced);
	sp_finish_code(&cursor);
	mmap_write_unlock(cursor.mm);
	return code;
}

static noinline u32 make_slot(u32 key, const struct sp_displaced *displaced)
{
	static DEFINE_MUTEX(mapping_lock);
	area_t area;
	u32 code = add_to_any_area(key, displaced, &area);

	/* Of several threads that find no area, only one maps it. */
	if (!start_of(area) && !mutex_lock_killable(&mapping_lock)) {
		code = add_to_any_area(key, displaced, &area);
		if (!start_of(area) && map_area(order_of(area)))
			code = add_to_any_area(key, displaced, &area);
		mutex_unlock(&mapping_lock);
	}
	if (code)
		remember(area);
	return code;
}

u32 sp_slot_for(u32 address, const struct sp_displaced *displaced)
{
	u32 key = address | displaced->is_thumb, area = recent_area();

	return (area ? find_slot(area, key, displaced->original) : 0) ?: make_slot(key, displaced);
}

u32 sp_origin_of_slot(u32 counter)
{
	u32 area = recent_area(), slot = counter - offsetof(struct slot, code), key;

	if (!area || slot % sizeof(struct slot) || slot <= start_of(area) ||
	    slot >= slot_at(area, slot_count(area)) ||
	    copy_from_user_nofault(&key, user_pointer(u32, slot), sizeof(key)))
		return 0;
	return key & ~1;
}
