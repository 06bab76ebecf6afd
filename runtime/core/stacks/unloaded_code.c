#include "core/stacks/unloaded_code.h"
#include "core/platform.h"

#define SLOT_BITS 13
#define MOST_ENTRIES (1 << (SLOT_BITS - 1))

static struct entry {
	unsigned long start, end, bias;
	const struct sp_image *image;
} entries[MOST_ENTRIES];

/* Once this passes MOST_ENTRIES, any address may belong to something that was left out. */
static int entry_count;
/* A hash table of entries, numbered from 1. It is never more than half full. */
static int slots[1 << SLOT_BITS];

/* Its end is written last, and until then it holds no address. */
static int add_entry(const struct sp_code *code)
{
	int number;

	do
		number = __atomic_load_n(&entry_count, __ATOMIC_RELAXED);
	while (number <= MOST_ENTRIES && !sp_platform_exchange_if(&entry_count, number, number + 1));
	if (number >= MOST_ENTRIES)
		return 0;
	entries[number] = (struct entry){ code->start, 0, code->bias, code->image };
	__atomic_store_n(&entries[number].end, code->end, __ATOMIC_RELEASE);
	return number + 1;
}

void sp_remember_code(const struct sp_code *code)
{
	u32 slot = (u32)(code->start >> 12) * 0x9e3779b1U >> (32 - SLOT_BITS);
	int number;

	while ((number = __atomic_load_n(&slots[slot], __ATOMIC_ACQUIRE))) {
		const struct entry *entry = &entries[number - 1];

		if (entry->start == code->start && entry->end == code->end &&
		    entry->image == code->image && entry->bias == (unsigned long)code->bias)
			return;
		slot = (slot + 1) & ((1 << SLOT_BITS) - 1);
	}
	/* Losing a race here only makes a second copy later. */
	sp_platform_exchange_if(&slots[slot], 0, add_entry(code));
}

void sp_name_in_past_code(struct sp_name *name)
{
	int count = __atomic_load_n(&entry_count, __ATOMIC_RELAXED);
	u64 address = name->address - name->follows_call;
	const struct entry *found = NULL;

	if (count > MOST_ENTRIES)
		return;
	for (const struct entry *entry = entries; entry < entries + count; entry++) {
		if (address >= __atomic_load_n(&entry->end, __ATOMIC_ACQUIRE) || address < entry->start)
			continue;
		if (found && (found->image != entry->image || found->bias != entry->bias))
			return;
		found = entry;
	}
	if (found && found->image)
		sp_name_in_image(found->image, found->bias, name);
}
