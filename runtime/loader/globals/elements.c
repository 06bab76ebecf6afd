/* Keys and values, between the layout of a BPF map and that of the runner's own. */
#include <string.h>

#include "core/maps/aggregate.h"
#include "core/values/buffer.h"
#include "loader/events.h"
#include "loader/globals/shared.h"

void unpack_key(const struct shared *global, const char *key, union sp_value *columns)
{
	const u32 *width = global->layout->key_widths;

	for (const char *type = global->own->map->key_types; *type; type++, columns++) {
		if (*type == 'n')
			memcpy(&columns->number, key, sizeof(s64));
		else
			columns->string = (struct sp_str){ key, strnlen(key, *width - 1) };
		key += *width++;
	}
}

bool pack_key(const struct shared *global, const struct sp_entry *entry, char *key)
{
	const struct sp_map *map = global->own->map;

	memset(key, 0, global->layout->key_size);
	for (u32 column = 0; map->key_types[column]; column++) {
		const struct sp_buffer *string = sp_key_at(map, entry, column);
		u32 width = global->layout->key_widths[column];

		if (map->key_types[column] == 'n') {
			memcpy(key, sp_key_at(map, entry, column), sizeof(s64));
		} else if (string->length < width) {
			memcpy(key, string->text, string->length);
		} else {
			sp_fail(&event_context, "a key of '%s' is longer than the %d bytes that this "
				"kernel's BPF has room for; shorten it, or use --runtime=kernel",
				SP_STRING(sp_c_string(map->name)), SP_NUMBER(width - 1));
			return false;
		}
		key += width;
	}
	return true;
}

static enum sp_map_values type_of(const struct sp_global *global)
{
	return global->map ? global->map->value_type : global->string ? SP_STRINGS : SP_NUMBERS;
}

static size_t plain_size(const struct sp_global *global)
{
	return type_of(global) == SP_AGGREGATES ? sp_aggregate_size(global->map) : sizeof(s64);
}

void unpack_value(const struct shared *global, const struct sp_bpf_element *element, void *value)
{
	const struct sp_bpf_text *text = (const void *)element->value;
	size_t room = global->layout->element_size - sizeof(*element) - sizeof(*text);

	/* A handler may have been storing the string, so its length is not to be trusted. */
	if (type_of(global->own) == SP_STRINGS)
		sp_assign(value, (struct sp_str){ text->text, strnlen(text->text, room) });
	else
		memcpy(value, element->value, plain_size(global->own));
}

void pack_value(const struct shared *global, const void *value, struct sp_bpf_element *element)
{
	struct sp_bpf_text *text = (void *)element->value;
	const struct sp_buffer *string = value;

	memset(element->value, 0, global->layout->element_size - sizeof(*element));
	if (type_of(global->own) == SP_STRINGS) {
		text->length = string->length;
		memcpy(text->text, string->text, string->length);
	} else {
		memcpy(element->value, value, plain_size(global->own));
	}
}
