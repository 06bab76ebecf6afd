/*
 * Lists the copies of functions in a large file's DWARF, for debuginfo/dwarf/scanner.py. It is a quicker
 * unit_code.py and inline_entries.py, and must find what they find. It declines any unit that is
 * unusual or damaged, and leaves that one to them.
 */
#ifndef SCANNER_H
#define SCANNER_H

/* A first lookup waits for this to compile, and -O2 would cost more time than it saves. */
#pragma GCC optimize("Og")

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
	const uint8_t *at, *end;
};

/* In the order of the command line. */
enum section { INFO, ABBREV, STR, LINE, LINE_STR, STR_OFFSETS, ADDR, RANGES, RNGLISTS, SECTIONS };
extern struct bytes sections[SECTIONS];

/* The attributes that are kept. */
enum field {
	UNWANTED, SIBLING, NAME, LOW_PC, HIGH_PC, ENTRY_PC, RANGE_LIST, ORIGIN, DECLARATION, EXTERNAL,
	DECL_FILE, DECL_LINE, DECL_COLUMN, CALL_LINE, CALL_COLUMN, PRODUCER, COMP_DIR, STMT_LIST,
	STR_OFFSETS_BASE, ADDR_BASE, RNGLISTS_BASE, FIELDS
};

struct entry {
	uint64_t offset;
	uint32_t tag;		/* 0 ends a list of children */
	bool has_children;
	uint16_t forms[FIELDS];	/* 0 for an attribute that is absent */
	uint64_t values[FIELDS];
};

extern struct unit {
	uint64_t offset;
	struct bytes bytes;
	unsigned int version, address_size;
	bool has_location_lists, has_foreign_origins;
	struct entry root;
} unit;

struct range {
	uint64_t start, end;
};

/* The start of a statement. */
struct row {
	uint64_t address;
	uint32_t view, file, line, column;
};

struct source_file {
	const char *directory, *name;
};

#define LIST(type) struct { type *items; size_t count, room; }
#define APPEND(list) \
	((list).items = make_room((list).items, (list).count, &(list).room, sizeof(*(list).items)), \
	 &(list).items[(list).count++])

typedef LIST(struct range) range_list;
typedef LIST(struct row) row_list;
typedef LIST(struct source_file) file_list;

/* main.c */
_Noreturn void decline(void);
void *make_room(void *items, size_t count, size_t *room, size_t item_size);

/* entries.c */
struct bytes section_from(enum section section, uint64_t offset);
const char *take_string(struct bytes *from);
uint64_t take_value(struct bytes *from, unsigned int form);
const char *text_of(unsigned int form, uint64_t value);
struct bytes open_unit(uint64_t offset);
void take_entry(struct bytes *from, struct entry *entry);
void skip_children(struct bytes *from, const struct entry *entry);
struct bytes entry_at(uint64_t offset, struct entry *entry);
void list_ranges(const struct entry *entry, range_list *ranges);
uint64_t entry_address(const struct entry *entry);

/* sieve.c */
void read_words(void);
bool may_have_word(struct bytes bytes);

/* lines.c */
void list_files(file_list *files);
void list_rows(row_list *rows);

static inline const uint8_t *take(struct bytes *from, uint64_t size)
{
	if (size > (uint64_t)(from->end - from->at))
		decline();
	from->at += size;
	return from->at - size;
}

uint64_t take_number(struct bytes *from, unsigned int size);
uint64_t take_leb128(struct bytes *from, bool is_signed);

#endif
