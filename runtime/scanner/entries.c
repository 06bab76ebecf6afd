/* The entries of one unit of .debug_info. */
#include <string.h>

#include "scanner/scanner.h"

#define MAX_CODE 4096
#define DW_AT_location 0x02

enum form {
	FORM_ADDR = 0x01, FORM_BLOCK2 = 0x03, FORM_BLOCK4, FORM_DATA2, FORM_DATA4, FORM_DATA8,
	FORM_STRING, FORM_BLOCK, FORM_BLOCK1, FORM_DATA1, FORM_FLAG, FORM_SDATA, FORM_STRP, FORM_UDATA,
	FORM_REF_ADDR, FORM_REF1, FORM_REF2, FORM_REF4, FORM_REF8, FORM_REF_UDATA, FORM_INDIRECT,
	FORM_SEC_OFFSET, FORM_EXPRLOC, FORM_FLAG_PRESENT, FORM_STRX, FORM_ADDRX, FORM_DATA16 = 0x1e,
	FORM_LINE_STRP, FORM_REF_SIG8, FORM_IMPLICIT_CONST, FORM_LOCLISTX, FORM_RNGLISTX,
	FORM_STRX1 = 0x25, FORM_STRX2, FORM_STRX3, FORM_STRX4, FORMS
};

static const uint8_t fixed_sizes[FORMS] = {
	[FORM_DATA1] = 1, [FORM_FLAG] = 1, [FORM_REF1] = 1, [FORM_STRX1] = 1,
	[FORM_DATA2] = 2, [FORM_REF2] = 2, [FORM_STRX2] = 2, [FORM_STRX3] = 3,
	[FORM_DATA4] = 4, [FORM_REF4] = 4, [FORM_STRX4] = 4, [FORM_STRP] = 4, [FORM_LINE_STRP] = 4,
	[FORM_SEC_OFFSET] = 4, [FORM_REF_ADDR] = 4,
	[FORM_DATA8] = 8, [FORM_REF8] = 8, [FORM_REF_SIG8] = 8,
};

/* By DW_AT_ number. */
static const uint8_t fields[] = {
	[0x01] = SIBLING, [0x03] = NAME, [0x10] = STMT_LIST, [0x11] = LOW_PC, [0x12] = HIGH_PC,
	[0x1b] = COMP_DIR, [0x25] = PRODUCER, [0x31] = ORIGIN, [0x39] = DECL_COLUMN,
	[0x3a] = DECL_FILE, [0x3b] = DECL_LINE, [0x3c] = DECLARATION, [0x3f] = EXTERNAL,
	[0x47] = ORIGIN, [0x52] = ENTRY_PC, [0x55] = RANGE_LIST, [0x57] = CALL_COLUMN,
	[0x59] = CALL_LINE, [0x72] = STR_OFFSETS_BASE, [0x73] = ADDR_BASE, [0x74] = RNGLISTS_BASE,
};

struct attribute {
	uint16_t field, form;
	uint64_t constant;
};

static struct shape {
	uint32_t tag, first, count;
	bool has_children;
} shapes[MAX_CODE];
static LIST(struct attribute) attributes;

struct unit unit;

struct bytes section_from(enum section section, uint64_t offset)
{
	struct bytes rest = sections[section];

	take(&rest, offset);
	return rest;
}

uint64_t take_number(struct bytes *from, unsigned int size)
{
	const uint8_t *bytes = take(from, size);
	uint64_t number = 0;

	while (size--)
		number = number << 8 | bytes[size];
	return number;
}

uint64_t take_leb128(struct bytes *from, bool is_signed)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = *take(from, 1);

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return is_signed && byte & 0x40 ? number | ~0ULL << shift << 7 : number;
	}
	decline();
}

const char *take_string(struct bytes *from)
{
	return (const char *)take(from, strnlen((const char *)from->at, from->end - from->at) + 1);
}

/* For a string in place, its address in this process. */
uint64_t take_value(struct bytes *from, unsigned int form)
{
	if (form < FORMS && fixed_sizes[form])
		return take_number(from, fixed_sizes[form]);
	switch (form) {
	case FORM_ADDR:
		return take_number(from, unit.address_size);
	case FORM_FLAG_PRESENT:
		return 1;
	case FORM_STRING:
		return (uintptr_t)take_string(from);
	case FORM_SDATA: case FORM_UDATA: case FORM_REF_UDATA: case FORM_STRX: case FORM_ADDRX:
	case FORM_LOCLISTX: case FORM_RNGLISTX:
		return take_leb128(from, form == FORM_SDATA);
	case FORM_BLOCK: case FORM_EXPRLOC:
		take(from, take_leb128(from, false));
		return 0;
	case FORM_BLOCK1: case FORM_BLOCK2: case FORM_BLOCK4:
		take(from, take_number(from, form == FORM_BLOCK1 ? 1 : form == FORM_BLOCK2 ? 2 : 4));
		return 0;
	case FORM_DATA16:
		take(from, 16);
		return 0;
	}
	decline();
}

static uint64_t table_item(enum section section, enum field base, uint64_t index, unsigned int size)
{
	struct bytes item = section_from(section, unit.root.values[base] + index * size);

	if (!unit.root.forms[base])
		decline();
	return take_number(&item, size);
}

const char *text_of(unsigned int form, uint64_t value)
{
	struct bytes text;

	if (!form || form == FORM_STRING)
		return form ? (const char *)(uintptr_t)value : "";
	if (form == FORM_STRX || (form >= FORM_STRX1 && form <= FORM_STRX4))
		value = table_item(STR_OFFSETS, STR_OFFSETS_BASE, value, 4);
	else if (form != FORM_STRP && form != FORM_LINE_STRP)
		decline();
	text = section_from(form == FORM_LINE_STRP ? LINE_STR : STR, value);
	return take_string(&text);
}

static void read_shapes(struct bytes table)
{
	uint64_t code, name, form;

	memset(shapes, 0, sizeof(shapes));
	attributes.count = 0;
	while ((code = take_leb128(&table, false))) {
		if (code >= MAX_CODE)
			decline();
		shapes[code].tag = take_leb128(&table, false);
		shapes[code].has_children = *take(&table, 1);
		shapes[code].first = attributes.count;
		while (name = take_leb128(&table, false), form = take_leb128(&table, false), name) {
			struct attribute *attribute = APPEND(attributes);

			attribute->field = name < sizeof(fields) ? fields[name] : UNWANTED;
			attribute->form = form < FORMS ? form : FORMS;
			if (form == FORM_IMPLICIT_CONST)
				attribute->constant = take_leb128(&table, true);
			unit.has_foreign_origins |= attribute->field == ORIGIN && form == FORM_REF_ADDR;
			if (name == DW_AT_location)
				unit.has_location_lists |= form == FORM_SEC_OFFSET || form == FORM_LOCLISTX;
		}
		shapes[code].count = attributes.count - shapes[code].first;
	}
}

/* Gives what follows the unit's root. */
struct bytes open_unit(uint64_t offset)
{
	struct bytes rest = section_from(INFO, offset);
	uint64_t length = take_number(&rest, 4), shapes_at;

	unit = (struct unit){ .offset = offset, .bytes.at = rest.at - 4 };
	rest.at = take(&rest, length);
	unit.bytes.end = rest.end = rest.at + length;
	unit.version = take_number(&rest, 2);
	if (unit.version == 5 && *take(&rest, 1) == 1) {
		unit.address_size = *take(&rest, 1);
		shapes_at = take_number(&rest, 4);
	} else if (unit.version == 4) {
		shapes_at = take_number(&rest, 4);
		unit.address_size = *take(&rest, 1);
	} else {
		decline();
	}
	if (unit.address_size != 4 && unit.address_size != 8)
		decline();
	read_shapes(section_from(ABBREV, shapes_at));
	take_entry(&rest, &unit.root);
	return rest;
}

void take_entry(struct bytes *from, struct entry *entry)
{
	uint64_t code;

	entry->offset = from->at - sections[INFO].at;
	code = from->at < from->end ? take_leb128(from, false) : 0;
	if (code >= MAX_CODE || (code && !shapes[code].tag))
		decline();
	entry->tag = shapes[code].tag;
	entry->has_children = shapes[code].has_children;
	memset(entry->forms, 0, sizeof(entry->forms));
	for (uint32_t i = 0; i < shapes[code].count; i++) {
		const struct attribute *attribute = &attributes.items[shapes[code].first + i];
		unsigned int form = attribute->form;

		entry->forms[attribute->field] = form;
		entry->values[attribute->field] =
			form == FORM_IMPLICIT_CONST ? attribute->constant : take_value(from, form);
	}
	if (entry->forms[ORIGIN] && entry->forms[ORIGIN] != FORM_REF_ADDR)
		entry->values[ORIGIN] += unit.offset;
}

void skip_children(struct bytes *from, const struct entry *entry)
{
	struct entry child;

	if (entry->has_children && entry->forms[SIBLING] == FORM_REF4) {
		take(from, entry->values[SIBLING] - (from->at - unit.bytes.at));
		return;
	}
	for (size_t depth = entry->has_children; depth; depth += child.tag ? child.has_children : -1)
		take_entry(from, &child);
}

/* Gives what follows it. */
struct bytes entry_at(uint64_t offset, struct entry *entry)
{
	struct bytes rest = unit.bytes;

	take(&rest, offset - unit.offset);
	take_entry(&rest, entry);
	return rest;
}

static uint64_t indexed_address(uint64_t index)
{
	return table_item(ADDR, ADDR_BASE, index, unit.address_size);
}

static bool is_address(const struct entry *entry, enum field field)
{
	return entry->forms[field] == FORM_ADDR || entry->forms[field] == FORM_ADDRX;
}

static uint64_t address_in(const struct entry *entry, enum field field)
{
	if (entry->forms[field] == FORM_ADDRX)
		return indexed_address(entry->values[field]);
	return entry->forms[field] ? entry->values[field] : 0;
}

static void list_old_ranges(struct bytes list, uint64_t base, range_list *ranges)
{
	for (;;) {
		uint64_t start = take_value(&list, FORM_ADDR), end = take_value(&list, FORM_ADDR);

		if (!start && !end)
			return;
		if (start == ~0ULL >> (64 - 8 * unit.address_size))
			base = end;
		else
			*APPEND(*ranges) = (struct range){ base + start, base + end };
	}
}

static void list_new_ranges(struct bytes list, uint64_t base, range_list *ranges)
{
	enum { BASE_X = 1, START_X_END_X, START_X_LENGTH, OFFSETS, BASE, START_END, START_LENGTH };

	for (unsigned int kind; (kind = *take(&list, 1));) {
		uint64_t start = take_value(&list, kind >= BASE ? FORM_ADDR : FORM_UDATA), end;

		if (kind > START_LENGTH)
			decline();
		start = kind < OFFSETS ? indexed_address(start) : kind == OFFSETS ? base + start : start;
		if (kind == BASE_X || kind == BASE) {
			base = start;
			continue;
		}
		end = take_value(&list, kind == START_END ? FORM_ADDR : FORM_UDATA);
		if (kind == START_X_END_X)
			end = indexed_address(end);
		else if (kind != START_END)
			end += kind == OFFSETS ? base : start;
		*APPEND(*ranges) = (struct range){ start, end };
	}
}

void list_ranges(const struct entry *entry, range_list *ranges)
{
	uint64_t offset = entry->values[RANGE_LIST], base = address_in(&unit.root, LOW_PC);
	uint64_t low = address_in(entry, LOW_PC), high = address_in(entry, HIGH_PC);

	ranges->count = 0;
	if (entry->forms[RANGE_LIST] == FORM_RNGLISTX)
		offset = table_item(RNGLISTS, RNGLISTS_BASE, offset, 4) + unit.root.values[RNGLISTS_BASE];
	if (entry->forms[RANGE_LIST] && unit.version == 5)
		list_new_ranges(section_from(RNGLISTS, offset), base, ranges);
	else if (entry->forms[RANGE_LIST])
		list_old_ranges(section_from(RANGES, offset), base, ranges);
	else if (entry->forms[LOW_PC] && entry->forms[HIGH_PC])
		*APPEND(*ranges) = (struct range){ low, is_address(entry, HIGH_PC) ? high : low + high };
}

uint64_t entry_address(const struct entry *entry)
{
	static range_list ranges;

	if (is_address(entry, ENTRY_PC))
		return address_in(entry, ENTRY_PC);
	if (entry->forms[LOW_PC])
		return address_in(entry, LOW_PC) + address_in(entry, ENTRY_PC);
	list_ranges(entry, &ranges);
	return ranges.count ? ranges.items[0].start + address_in(entry, ENTRY_PC) : 0;
}
