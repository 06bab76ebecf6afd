#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader/kernel/kernel_image.h"
#include "loader/kernel/kernel_symbols.h"
#include "loader/machine.h"
#include "runner/report.h"

#define WIDEST_GAP (64 << 20)

struct entry {
	u64 address;
	u32 name, module;	/* in `names` */
};

static struct entry *entries;
static u32 entry_count;
static char *names;
static size_t names_size;

static u32 keep_name(const char *name, size_t length)
{
	static size_t room;
	u32 place = names_size;

	if (names_size + length >= room)
		names = grow(names, room = 2 * room + length + 1);
	*(char *)mempcpy(names + place, name, length) = '\0';
	names_size += length + 1;
	return place;
}

/* A line is ADDRESS TYPE NAME, and then a tab and [MODULE] if it is in one. */
static void add_line(char *line)
{
	static u32 module;
	char *rest, *name, *bracket;
	u64 address = strtoull(line, &rest, 16);

	/* Absolute symbols are offsets in per-CPU memory, and ARM marks code and data with $. */
	if (!address || strlen(rest) < strlen(" T x") || strchr("Aa", rest[1]) || rest[3] == '$')
		return;
	name = rest + strlen(" T ");
	bracket = strchr(name, '[');
	rest = bracket ? strtok(bracket + 1, "]") ?: "" : "kernel";
	if (!names || strcmp(names + module, rest))
		module = keep_name(rest, strlen(rest));
	if (!(entry_count & (entry_count - 1)))
		entries = grow(entries, (2 * entry_count + 1) * sizeof(*entries));
	entries[entry_count++] = (struct entry){ address, keep_name(name, strcspn(name, "\t\n")), module };
}

/* Of the names of one address, the kernel uses the one that it lists first. */
static int by_address(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return a->address != b->address ? (a->address > b->address) - (a->address < b->address) :
					  (a->name > b->name) - (a->name < b->name);
}

static void read_entries(void)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (file && fgets(line, sizeof(line), file))
		add_line(line);
	if (file)
		fclose(file);
	if (!entry_count)
		report_warning("/proc/kallsyms shows no addresses, so those of the kernel will have no "
			       "names; " HOW_TO_SEE_ADDRESSES);
	qsort(entries, entry_count, sizeof(*entries), by_address);
}

static bool belong_together(const struct entry *entry, const struct entry *next)
{
	return next->module == entry->module && next->address - entry->address < WIDEST_GAP;
}

/* A symbol reaches to the next. The last one of a module is known to reach only to its page's end. */
static u32 size_of(const struct entry *entry, const struct entry *next, const struct entry *end)
{
	u64 rest_of_page = page_size() - entry->address % page_size();
	const char *name = names + entry->name;

	if (!strcmp(name, "_etext") || !strcmp(name, "_einittext") || !strcmp(name, "_end"))
		return 0;
	return next < end ? next->address - entry->address : rest_of_page;
}

static struct sp_image image_of(const struct entry *first, const struct entry *end)
{
	struct sp_image_symbol *symbols = grow(NULL, (end - first) * sizeof(*symbols));
	u32 *starts = grow(NULL, (end - first) * sizeof(*starts)), count = 0;

	for (const struct entry *entry = first, *next; entry < end; entry = next) {
		for (next = entry; next < end && next->address == entry->address;)
			next++;
		starts[count] = entry->address - first->address;
		symbols[count++] = (struct sp_image_symbol){ size_of(entry, next, end), entry->name };
	}
	return (struct sp_image){
		.path = names + first->module,
		.base = first->address,
		.symbol_count = count,
		.symbol_starts = starts,
		.symbols = symbols,
		.symbol_names = names,
		.symbol_names_size = names_size,
	};
}

struct kernel_images kernel_images(void)
{
	static struct kernel_images images;
	static bool has_read;

	if (has_read)
		return images;
	has_read = true;
	read_entries();
	for (u32 first = 0, end; first < entry_count; first = end) {
		for (end = first + 1; end < entry_count && belong_together(&entries[end - 1], &entries[end]);)
			end++;
		images.items = grow(images.items, (images.count + 1) * sizeof(*images.items));
		images.items[images.count++] = image_of(&entries[first], &entries[end]);
	}
	return images;
}

u64 kernel_symbol(const char *name, u32 *size)
{
	kernel_images();
	for (struct entry *entry = entries, *end = entries + entry_count; entry < end; entry++) {
		if (!strcmp(names + entry->name, name)) {
			*size = size_of(entry, entry + 1, end);
			return entry->address;
		}
	}
	return 0;
}
