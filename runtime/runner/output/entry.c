#include <string.h>

#include "core/values/format.h"
#include "runner/output/entry.h"
#include "runner/manifest.h"

const char *types_of(u32 kind)
{
	static const char *const types[ENTRY_PRINT] = {
		[ENTRY_FORMAT] = "ss", [ENTRY_PROBE] = "s", [ENTRY_STARTED] = "",
		[ENTRY_TEXT] = "s", [ENTRY_WARNING] = "s", [ENTRY_ERROR] = "s",
		[ENTRY_DROPPED] = "n", [ENTRY_TIMING] = "snnnn", [ENTRY_COMMAND] = "s",
		[ENTRY_SWITCH] = "", [ENTRY_END] = "n",
	};

	if (kind < ENTRY_PRINT)
		return types[kind];
	kind -= ENTRY_PRINT;
	return kind < manifest.formats.count ? manifest.formats.items[kind].detail : NULL;
}

static bool take(struct sp_str *payload, void *to, size_t size)
{
	if (size > payload->length)
		return false;
	memcpy(to, payload->text, size);
	payload->text += size;
	payload->length -= size;
	return true;
}

bool unpack(struct sp_str payload, const char *types, union sp_value *values)
{
	for (int i = 0; types[i] && i < SP_MAX_RECORD_VALUES; i++) {
		u32 length;

		if (types[i] == 'n') {
			if (!take(&payload, &values[i].number, sizeof(s64)))
				return false;
			continue;
		}
		if (!take(&payload, &length, sizeof(length)) || length >= payload.length ||
		    payload.text[length])
			return false;
		values[i].string = (struct sp_str){ payload.text, length };
		payload.text += length + 1;
		payload.length -= length + 1;
	}
	return !payload.length;
}

/* Past a width or a precision, unless that is too large. */
static const char *skip_size(const char *format, char **letters)
{
	if (*format == '*') {
		*(*letters)++ = '*';
		return format + 1;
	}
	for (int size = 0; *format >= '0' && *format <= '9'; format++)
		if ((size = size * 10 + *format - '0') > SP_MAX_FIELD)
			break;
	return format;
}

bool find_conversions(const char *format, char letters[SP_MAX_RECORD_VALUES + 1])
{
	char found[SP_MAX_RECORD_VALUES + 3], *next = found;

	while ((format = strchr(format, '%'))) {
		if (*++format == '%') {
			format++;
			continue;
		}
		format = skip_size(format + (*format && strchr("-+ #0", *format)), &next);
		if (*format == '.')
			format = skip_size(format + 1, &next);
		*next++ = *format;
		if (!*format || !strchr("bcdHmMopsuxX", *format) || next > found + SP_MAX_RECORD_VALUES)
			return false;
	}
	*next = '\0';
	strcpy(letters, found);
	return true;
}

bool format_takes(const char *format, const char *types)
{
	char letters[SP_MAX_RECORD_VALUES + 1];

	if (!find_conversions(format, letters))
		return false;
	for (char *letter = letters; *letter; letter++)
		*letter = strchr("smMH", *letter) ? 's' : 'n';
	return !strcmp(letters, types);
}
