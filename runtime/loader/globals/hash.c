#include <errno.h>

#include "core/values/buffer.h"
#include "loader/events.h"
#include "loader/globals/hash.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/words.h"
#include "runner/report.h"

static bool has_extensions(const struct hash *hash)
{
	return hash->own->grows && hash->layout->extensions;
}

void size_hash(struct hash *hash, bool is_used)
{
	hash->first = find_map(hash->layout->maps[hash->half]);
	if (!hash->first)
		return;
	hash->grows = is_used && has_extensions(hash);
	hash->capacity = !is_used ? 1 : hash->own->capacity / (hash->grows ? 2 : 1);
	bpf_map__set_max_entries(hash->first, hash->capacity);
	resize_map("sp_growth_requests", page_size());
}

void open_hash(struct hash *hash)
{
	if (!hash->first)
		return;
	hash->maps[hash->map_count++] = bpf_map__fd(hash->first);
	if (!hash->half)
		write_word(hash->layout->word, hash->capacity);
	if (hash->grows)
		add_first_extension(hash, hash->capacity);
}

static u32 map_count(const struct hash *hash)
{
	return __atomic_load_n(&hash->map_count, __ATOMIC_ACQUIRE);
}

u32 maps_in_use(const struct hash *hash)
{
	bool has_spilled = has_extensions(hash) && read_word(growth_word(hash, SP_GROWTH_HAS_SPILLED));

	return has_spilled ? map_count(hash) : 1;
}

/* Returns false if the map is full, or with BPF_EXIST lacks the key. */
static bool update(const struct hash *hash, u32 number, const void *key, const void *value, u64 flags)
{
	if (!bpf_map_update_elem(hash->maps[number], key, value, flags))
		return true;
	if (errno != E2BIG && errno != ENOENT)
		die("cannot write to '%s': %m; %s", hash->own->name, advice_for(errno));
	return false;
}

bool store_in_hash(struct hash *hash, const void *key, const void *value)
{
	for (u32 i = 1; i < maps_in_use(hash); i++)
		if (update(hash, i, key, value, BPF_EXIST))
			return true;
	for (u32 i = 0; i < map_count(hash); i++) {
		bool is_stored;

		if (i)
			write_word(growth_word(hash, SP_GROWTH_HAS_SPILLED), true);
		is_stored = update(hash, i, key, value, BPF_ANY);
		if (i && i == map_count(hash) - 1)
			count_down(hash);
		if (is_stored)
			return true;
	}
	return false;
}

void report_full_hash(const struct hash *hash, u32 capacity)
{
	struct sp_str name = sp_c_string(hash->own->name);
	const char *obstacle = hash->layout->obstacle;

	if (!hash->own->grows) {
		sp_map_overflow(&event_context, hash->own);
		return;
	}
	if (!obstacle)
		obstacle = capacity < hash->capacity || hash->grows ?
			   "new keys came faster than it could grow" :
			   "no more memory can be had";
	sp_fail(&event_context, "Array overflow: '%s' is full at %d elements, and %s; set its size with "
		"-G %s.size=N, or that of all unsized arrays with -DMAXMAPENTRIES=N",
		SP_STRING(name), SP_NUMBER(capacity), SP_STRING(sp_c_string(obstacle)), SP_STRING(name));
	event_context.is_at_limit = true;
}
