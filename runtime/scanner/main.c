/*
 * Usage: scanner QUESTION NAME END_OF_SOURCE_NAME [DESCRIPTOR OFFSET SIZE of each section]... < WORDS
 *
 * For "functions", NAME is a glob. For each copy it prints a line, with tabs between the fields:
 *	address  entry (or 0)  frame's entry  view (or -1)  name  line  external  directories...  file
 * For "outer" and "nested" it prints each entry of that name in namespaces, or in types too:
 *	entry  whether it is a declaration
 * Then for each unit: "= OFFSET", or "? OFFSET" if it is declined and its lines are to be dropped.
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "scanner/scanner.h"

#define MAX_ORIGIN_CHAIN 16
#define MAX_DEPTH 1000
#define MAX_LIST_SIZE (64 << 20)
#define BYTES_KEPT_IN_MEMORY (16 << 20)

enum { PARAMETER = 0x05, LEXICAL_BLOCK = 0x0b, INLINED = 0x1d, SUBPROGRAM = 0x2e, NAMESPACE = 0x39 };

struct copy {
	uint64_t entry, origin, address;
	const char *name;
	uint32_t file, line, column;
	bool is_external, is_rejoined, is_wanted;
};

struct bytes sections[SECTIONS];

static jmp_buf next_unit;
static const char *question, *name_glob, *source_ending;
static file_list files;
static row_list rows;
static bool has_files, has_rows, is_optimised, is_from_gcc;
/* A function, and then those that are inlined into it. */
static LIST(struct copy) frame;

void decline(void)
{
	longjmp(next_unit, 1);
}

void *make_room(void *items, size_t count, size_t *room, size_t item_size)
{
	if (count < *room)
		return items;
	if (count * item_size > MAX_LIST_SIZE || !(items = realloc(items, (2 * count + 64) * item_size)))
		decline();
	*room = 2 * count + 64;
	return items;
}

static const char *root_text(enum field field)
{
	return text_of(unit.root.forms[field], unit.root.values[field]);
}

static struct source_file source_file(uint64_t index)
{
	if (!has_files)
		list_files(&files);
	has_files = true;
	return index < files.count ? files.items[index] : (struct source_file){ "", "" };
}

static bool is_wanted_source(uint64_t index)
{
	const char *name = source_file(index).name;
	size_t length = strlen(name), wanted = strlen(source_ending);

	return length >= wanted && !strcmp(name + length - wanted, source_ending);
}

static const char *printable(const char *text)
{
	if (strpbrk(text, "\t\n"))
		decline();
	return text;
}

static void print(const struct copy *copy, uint64_t address, uint64_t entry, int64_t view)
{
	struct source_file file = source_file(copy->file);

	printf("%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRId64 "\t%s\t%u\t%d\t%s\t%s\t%s\n", address,
	       entry, frame.items[0].entry, view, printable(copy->name), copy->line, copy->is_external,
	       printable(root_text(COMP_DIR)), printable(file.directory), printable(file.name));
}

static uint64_t number(const struct entry *entry, enum field field)
{
	return entry->forms[field] ? entry->values[field] : 0;
}

/* Each attribute comes from the first entry that has it, going from the copy to its definition. */
static struct copy describe(const struct entry *entry)
{
	struct copy copy = { .entry = entry->offset, .file = -1, .name = "" };
	struct entry holder = *entry;
	bool has_file = false;

	for (int step = 0; step < MAX_ORIGIN_CHAIN; step++) {
		if (!*copy.name)
			copy.name = text_of(holder.forms[NAME], holder.values[NAME]);
		if (!has_file && (has_file = holder.forms[DECL_FILE]))
			copy.file = holder.values[DECL_FILE];
		if (!copy.line) {
			copy.line = number(&holder, DECL_LINE);
			copy.column = number(&holder, DECL_COLUMN);
		}
		copy.is_external |= !!number(&holder, EXTERNAL);
		copy.origin = holder.offset;
		if (!holder.forms[ORIGIN])
			return copy;
		entry_at(holder.values[ORIGIN], &holder);
	}
	decline();
}

static void add_copy(const struct entry *entry, size_t caller)
{
	struct copy copy = describe(entry);

	copy.address = entry_address(entry);
	copy.is_rejoined = frame.count && !strcmp(copy.name, frame.items[caller].name) &&
			   (!number(entry, CALL_LINE) || (number(entry, CALL_LINE) == copy.line &&
							  number(entry, CALL_COLUMN) == copy.column));
	copy.is_wanted = *copy.name && copy.address && !copy.is_rejoined &&
			 !fnmatch(name_glob, copy.name, FNM_NOESCAPE) && is_wanted_source(copy.file);
	*APPEND(frame) = copy;
	if (copy.is_wanted && !is_optimised)
		decline();
	if (copy.is_wanted)
		print(&copy, copy.address, copy.entry, -1);
}

static bool is_at_head(const struct copy *copy, uint32_t file, uint32_t line, uint32_t column)
{
	return line == copy->line && column == copy->column &&
	       !strcmp(source_file(file).name, source_file(copy->file).name) &&
	       (!file || !copy->file ||
		!strcmp(source_file(file).directory, source_file(copy->file).directory));
}

static bool comes_from_macro(const struct copy *copy)
{
	struct entry entry;
	struct bytes children = entry_at(copy->origin, &entry);

	if (!entry.has_children)
		return false;
	take_entry(&children, &entry);
	return entry.tag == PARAMETER && number(&entry, DECL_LINE) == copy->line &&
	       number(&entry, DECL_COLUMN) == copy->column;
}

/* Whether rows at its head can only mean that it is entered. True for one of its copies. */
static bool has_own_head(const struct copy *copy)
{
	for (const struct copy *other = frame.items; other < frame.items + frame.count; other++)
		if (is_at_head(copy, other->file, other->line, other->column) &&
		    (other < copy || other->origin != copy->origin || other->is_rejoined))
			return false;
	return copy->column && !comes_from_macro(copy);
}

static void list_rows_at_head(const struct copy *copy, const range_list *code, row_list *found)
{
	found->count = 0;
	for (const struct range *part = code->items; part < code->items + code->count; part++) {
		size_t low = 0, high = rows.count;

		while (low < high)
			if (rows.items[(low + high) / 2].address < part->start)
				low = (low + high) / 2 + 1;
			else
				high = (low + high) / 2;
		for (; low < rows.count && rows.items[low].address < part->end; low++) {
			const struct row *row = &rows.items[low];

			if (row->line == copy->line && is_at_head(copy, row->file, row->line, row->column))
				*APPEND(*found) = *row;
		}
	}
}

static size_t copies_entered_at(const struct copy *copy, uint64_t address)
{
	size_t count = 0;

	for (const struct copy *other = copy; other < frame.items + frame.count; other++)
		count += other->origin == copy->origin && other->address == address;
	return count;
}

/* The entry of the only copy that an address can belong to, or 0. */
static uint64_t copy_holding(const struct copy *copy, uint64_t address)
{
	static range_list ranges;
	size_t copies = 0, holders = 0;
	uint64_t holder = 0;

	for (const struct copy *other = copy; other < frame.items + frame.count; other++) {
		struct entry entry;
		bool holds = false;

		if (other->origin != copy->origin || !other->address)
			continue;
		entry_at(other->entry, &entry);
		list_ranges(&entry, &ranges);
		for (const struct range *part = ranges.items; part < ranges.items + ranges.count; part++)
			holds |= part->start <= address && (address < part->end || address == part->start);
		copies++;
		holders += holds;
		holder = holds ? other->entry : holder;
	}
	return copies == 1 ? copy->entry : holders == 1 ? holder : 0;
}

static void print_repeated_entries(const struct copy *copy, const range_list *code)
{
	static row_list found;

	list_rows_at_head(copy, code, &found);
	for (size_t i = 0, run = 0; i < found.count; i++) {
		size_t known = copies_entered_at(copy, found.items[i].address);

		run = i && found.items[i - 1].address == found.items[i].address ? run + 1 : 1;
		if (known && run > known)
			return;
	}
	for (const struct row *row = found.items; row < found.items + found.count; row++)
		if (!copies_entered_at(copy, row->address))
			print(copy, row->address, copy_holding(copy, row->address), row->view);
}

static void finish_frame(const struct entry *function)
{
	static range_list code;

	list_ranges(function, &code);
	for (const struct copy *copy = frame.items + 1; copy < frame.items + frame.count; copy++) {
		if (!is_from_gcc || !copy->is_wanted || !has_own_head(copy))
			continue;
		if (!has_rows)
			list_rows(&rows);
		has_rows = true;
		print_repeated_entries(copy, &code);
	}
	frame.count = 0;
}

static void walk(struct bytes *rest, size_t caller, int depth)
{
	struct entry entry;

	if (depth > MAX_DEPTH)
		decline();
	while (take_entry(rest, &entry), entry.tag) {
		bool is_function = entry.tag == SUBPROGRAM || entry.tag == INLINED;
		bool has_code = is_function && (entry.forms[LOW_PC] || entry.forms[RANGE_LIST]);
		bool is_scope = is_function || entry.tag == LEXICAL_BLOCK || entry.tag == NAMESPACE;
		size_t own = has_code ? frame.count : caller;

		if (has_code && (entry.tag == SUBPROGRAM) != !frame.count)
			decline();
		if (has_code)
			add_copy(&entry, caller);
		if (is_scope && entry.has_children && !entry.forms[DECLARATION])
			walk(rest, own, depth + 1);
		else
			skip_children(rest, &entry);
		if (has_code && !own)
			finish_frame(&entry);
	}
}

static void list_named(struct bytes *rest, bool is_nested, int depth)
{
	struct entry entry;

	if (depth > MAX_DEPTH)
		decline();
	while (take_entry(rest, &entry), entry.tag) {
		bool is_scope = entry.tag == NAMESPACE || (is_nested && entry.tag != SUBPROGRAM);

		if (entry.tag != SUBPROGRAM && !strcmp(describe(&entry).name, name_glob))
			printf("%" PRIu64 "\t%d\n", entry.offset, !!entry.forms[DECLARATION]);
		if (is_scope && entry.has_children && !entry.forms[DECLARATION])
			list_named(rest, is_nested, depth + 1);
		else
			skip_children(rest, &entry);
	}
}

static void list_functions(struct bytes rest)
{
	const char *producer = root_text(PRODUCER), *level = NULL;
	bool has_wanted_source = !*source_ending;

	frame.count = has_files = has_rows = 0;
	for (const char *at = producer; (at = strstr(at, " -O")); at++)
		level = at + strlen(" -O");
	is_optimised = level ? *level != '0' : unit.has_location_lists && !strstr(producer, "rustc");
	is_from_gcc = strstr(producer, "GNU");
	for (size_t i = 0; !has_wanted_source && (!i || i < files.count); i++)
		has_wanted_source = is_wanted_source(i);
	if (has_wanted_source)
		walk(&rest, 0, 0);
}

static void scan(uint64_t offset)
{
	struct bytes rest = open_unit(offset);

	if (!unit.root.has_children || (!unit.has_foreign_origins && !may_have_word(rest)))
		return;
	if (!strcmp(question, "functions"))
		list_functions(rest);
	else
		list_named(&rest, !strcmp(question, "nested"), 0);
}

static bool try_to_scan(uint64_t offset)
{
	if (setjmp(next_unit))
		return false;
	scan(offset);
	return true;
}

int main(int count, char **arguments)
{
	uint64_t offset = 0, released = 0;
	struct { uint8_t *start; size_t size; } maps[SECTIONS];

	if (count != 4 + 3 * SECTIONS)
		return EXIT_FAILURE;
	question = arguments[1];
	name_glob = arguments[2];
	source_ending = arguments[3];
	read_words();
	for (int i = 0; i < SECTIONS; i++) {
		char **place = arguments + 4 + 3 * i;
		uint64_t start = atoll(place[1]), end = start + atoll(place[2]);

		maps[i].size = end ?: 1;
		maps[i].start = mmap(NULL, maps[i].size, PROT_READ, MAP_PRIVATE, atoi(place[0]), 0);
		if (maps[i].start == MAP_FAILED)
			return EXIT_FAILURE;
		sections[i] = (struct bytes){ maps[i].start + start, maps[i].start + end };
	}
	while (sections[INFO].at + offset < sections[INFO].end) {
		unit.bytes.end = NULL;
		printf("%c %" PRIu64 "\n", try_to_scan(offset) ? '=' : '?', offset);
		if (!unit.bytes.end)
			return EXIT_FAILURE;
		offset = unit.bytes.end - sections[INFO].at;
		if (offset - released < BYTES_KEPT_IN_MEMORY)
			continue;
		released = offset;
		fflush(stdout);
		for (int i = 0; i < SECTIONS; i++)
			madvise(maps[i].start, maps[i].size, MADV_DONTNEED);
	}
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
