/* From keys to their place. Inline, so that a search for one number or string is straight code. */
#ifndef SP_MAP_KEYS_H
#define SP_MAP_KEYS_H

#include "core/values/bytes.h"
#include "core/maps/map.h"

#define SP_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* From one hash, no two words lead to the same. */
static sp_always_inline u64 sp_hash_number(u64 hash, u64 word)
{
	return ((hash << 27 | hash >> 37) ^ word) * SP_GOLDEN_RATIO;
}

static sp_always_inline u64 sp_hash_string(u64 hash, const char *text, unsigned long length)
{
	hash += length;
	for (unsigned long at = 8; at < length; at += 8)
		hash = sp_hash_number(hash, sp_eight_at(text + at - 8));
	return sp_hash_number(hash, sp_last_word(text, length));
}

/* Only the high bits of a product depend on all of the word. */
static sp_always_inline struct sp_entry **sp_root_of(const struct sp_map *map, u64 hash)
{
	return &map->roots[hash >> map->root_shift];
}

/* Keys with one hash use up its bits, and then go round them again. */
static sp_always_inline struct sp_entry **sp_branch_of(struct sp_entry *entry, u64 hash, u32 bit)
{
	return &entry->branches[hash >> (bit & 63) & 1];
}

static sp_always_inline struct sp_entry *sp_follow(struct sp_entry **link)
{
	return __atomic_load_n(link, __ATOMIC_ACQUIRE);
}

/* The entries that may have this hash. Unless the loop is left, `entry` ends as NULL. */
#define sp_for_each_candidate(entry, map, hash)						\
	for (u32 bit = (entry = sp_follow(sp_root_of(map, hash)), (map)->root_shift); entry;	\
	     entry = sp_follow(sp_branch_of(entry, hash, --bit)))

#endif
