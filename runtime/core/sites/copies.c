#include "core/sites/copies.h"
#include "core/platform.h"

/* A piece is static, so its callers are in the same object file. */
#define LARGEST_OBJECT (128 << 10)
#define LONGEST_BRANCH 5

struct sought {
	const char *name;
	struct sp_copy *copies;
};

/* A hash table, which is never full. */
static struct sought *table;
static u32 slot_count;

bool sp_create_copies(u32 name_count)
{
	slot_count = 2 * name_count + 1;
	table = sp_platform_allocate(slot_count * sizeof(*table));
	return table;
}

void sp_destroy_copies(void)
{
	for (u32 i = 0; table && i < slot_count; i++)
		for (struct sp_copy *copy; (copy = table[i].copies); sp_platform_free(copy))
			table[i].copies = copy->next;
	sp_platform_free(table);
	table = NULL;
}

/* The length of the text before the next dot. */
static u32 word_length(const char *text)
{
	u32 length = 0;

	while (text[length] && text[length] != '.')
		length++;
	return length;
}

static bool is_word(const char *word, const char *text, u32 length)
{
	return !__builtin_strncmp(word, text, length) && !word[length];
}

static struct sought *slot_of(const char *name, u32 length)
{
	u32 slot = 0;

	for (u32 i = 0; i < length; i++)
		slot = 31 * slot + name[i];
	for (slot %= slot_count; table[slot].name && !is_word(table[slot].name, name, length);)
		slot = (slot + 1) % slot_count;
	return &table[slot];
}

void sp_seek_copies(const char *name)
{
	slot_of(name, __builtin_strlen(name))->name = name;
}

const struct sp_copy *sp_copies_of(const char *name)
{
	return slot_of(name, __builtin_strlen(name))->copies;
}

static bool has_suffix(const char *suffixes, const char *word)
{
	for (; *suffixes++; suffixes += word_length(suffixes))
		if (is_word(word, suffixes, word_length(suffixes)))
			return true;
	return false;
}

static bool add(struct sought *sought, u64 address, u32 size, enum sp_copy_kind kind)
{
	struct sp_copy *copy = sp_platform_allocate(sizeof(*copy));

	if (copy) {
		*copy = (struct sp_copy){ sought->copies, address, size, kind };
		sought->copies = copy;
	}
	return copy;
}

bool sp_note_symbol(const char *symbol, u64 address, u32 size)
{
	const char *suffixes = symbol + word_length(symbol);
	struct sought *sought = slot_of(symbol, suffixes - symbol);

	if (!sought->name)
		return true;
	if (has_suffix(suffixes, "cold"))
		return add(sought, address, size, SP_COLD_CODE);
	if (has_suffix(suffixes, "part"))
		return add(sought, address, size, SP_PIECE);
	if (has_suffix(suffixes, "isra") || has_suffix(suffixes, "constprop"))
		return add(sought, address, size, SP_CLONE);
	/* Link-time optimisation only renames. */
	if (!*suffixes || has_suffix(suffixes, "llvm") || has_suffix(suffixes, "lto_priv"))
		return add(sought, address, size, SP_WHOLE);
	return true;
}

/* How far a direct call or jump leads, or 0. */
static s32 distance_of(enum sp_machine machine, const u8 *code)
{
	u32 word;

	__builtin_memcpy(&word, code + (machine == SP_MACHINE_X86_64), sizeof(word));
	if (machine == SP_MACHINE_ARM64)
		return (word >> 26 & 0x1f) == 5 ? (s32)(word << 6) >> 4 : 0;
	if (machine == SP_MACHINE_ARM)
		return (word >> 25 & 7) == 5 && word >> 28 != 0xf ? 8 + ((s32)(word << 8) >> 6) : 0;
	if (*code == 0xeb)
		return 2 + (signed char)code[1];
	return *code == 0xe8 || *code == 0xe9 ? (s32)(5 + word) : 0;
}

struct scan {
	enum sp_machine machine;
	sp_code_reader *read;
	u64 target;
};

/* The first branch to the target from `at` on, or `end`. */
static u64 next_branch(const struct scan *scan, u64 at, u64 end)
{
	u32 step = scan->machine == SP_MACHINE_X86_64 ? 1 : 4;
	u8 code[SP_MOST_CODE_READ];

	for (at += -at & (step - 1); at < end;) {
		bool is_read = scan->read(code, at, sizeof(code));

		for (u32 i = 0; i + LONGEST_BRANCH <= sizeof(code) && at < end; i += step, at += step)
			if (is_read && at != scan->target &&
			    at + distance_of(scan->machine, code + i) == scan->target)
				return at;
	}
	return end;
}

static bool is_entered_by(const struct scan *scan, const struct sp_copy *copy)
{
	for (; copy; copy = copy->next) {
		u64 end = copy->address + copy->size;

		if (copy->address != scan->target && next_branch(scan, copy->address, end) < end)
			return true;
	}
	return false;
}

static bool is_inside(u64 address, const struct sp_copy *copy)
{
	while (copy && address - copy->address >= copy->size)
		copy = copy->next;
	return copy;
}

static bool add_callers(struct sought *sought, const struct scan *scan)
{
	u64 end = scan->target + LARGEST_OBJECT;

	for (u64 at = scan->target - LARGEST_OBJECT; (at = next_branch(scan, at, end)) < end; at++)
		if (!is_inside(at, sought->copies) && !add(sought, at, 0, SP_CALL_OF_PIECE))
			return false;
	return true;
}

bool sp_find_calls_of_pieces(enum sp_machine machine, sp_code_reader *read)
{
	for (struct sought *sought = table; sought < table + slot_count; sought++) {
		for (struct sp_copy *copy = sought->copies; copy; copy = copy->next) {
			struct scan scan = { machine, read, copy->address };

			if (copy->kind != SP_PIECE || !is_entered_by(&scan, sought->copies))
				continue;
			copy->kind = SP_SHARED_PIECE;
			if (!add_callers(sought, &scan))
				return false;
		}
	}
	return true;
}

enum sp_copy_use sp_use_of(const struct sp_copy *copy, enum sp_reach reach, bool on_return)
{
	switch (copy->kind) {
	case SP_WHOLE:
		return SP_PROBED;
	case SP_CLONE:
		return reach >= SP_CLONES_TOO ? SP_PROBED : SP_MISSED;
	case SP_PIECE:
		return reach >= SP_PIECES_TOO ? SP_PROBED : SP_MISSED;
	case SP_CALL_OF_PIECE:
		return reach >= SP_PIECES_TOO && !on_return ? SP_PROBED : SP_MISSED;
	default:
		return SP_NO_ENTRY;
	}
}
