/* The short way into a map whose only key is a string. */
#include "core/maps/map_keys.h"

#define ONE_WORD 8

/* Strings of one length and one hash have the same last word, if the words before it are the same. */
static sp_always_inline bool holds(const struct sp_entry *entry, const char *text,
				   unsigned long length)
{
	const struct sp_buffer *key = (const void *)(entry + 1);

	return key->length == length && sp_same_leading_words(key->text, text, length);
}

static sp_always_inline struct sp_entry *search(const struct sp_map *map, const char *text,
						unsigned long length)
{
	u64 hash = sp_hash_string(0, text, length);
	struct sp_entry *entry;

	sp_for_each_candidate(entry, map, hash)
		if (sp_likely(entry->hash == hash && holds(entry, text, length)))
			break;
	return entry;
}

struct sp_entry *sp_map_find_by_string(const struct sp_map *map, const char *text,
				       unsigned long length)
{
	return search(map, text, length);
}

static sp_noinline struct sp_entry *insert_new(struct sp_context *c, struct sp_map *map,
					       const char *text, unsigned long length)
{
	return sp_map_insert(c, map, SP_VALUES({ .string = { text, length } }));
}

static sp_noinline struct sp_entry *insert_long(struct sp_context *c, struct sp_map *map,
						const char *text, unsigned long length)
{
	return search(map, text, length) ?: insert_new(c, map, text, length);
}

/* Without the loops over words, a search needs no register that must be saved. */
struct sp_entry *sp_map_insert_by_string(struct sp_context *c, struct sp_map *map,
					 const char *text, unsigned long length)
{
	if (length > ONE_WORD)
		return insert_long(c, map, text, length);
	return search(map, text, length) ?: insert_new(c, map, text, length);
}
