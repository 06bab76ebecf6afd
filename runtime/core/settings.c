/* NAME=VALUE at load time: globals, array sizes, limits, and what the runner knows. */
#include "core/values/buffer.h"
#include "core/maps/map.h"
#include "core/session.h"

#define HIGHEST 0x7fffffffffffffffLL

static char timezone_name[16] = "UTC";
const char *sp_timezone_name = timezone_name;
long sp_timezone_offset;

static const struct limit {
	const char *name;
	s64 *value;
	s64 least, most;
} limits[] = {
	{ "MAXACTION", &sp_limits.maxaction, 1, HIGHEST },
	{ "MAXACTION_INTERRUPTIBLE", &sp_limits.maxaction_interruptible, 1, HIGHEST },
	{ "MAXNESTING", &sp_limits.maxnesting, 1, 100000 },
	{ "MAXMAPENTRIES", &sp_limits.maxmapentries, 1, SP_MOST_ELEMENTS },
	{ "MAXBACKTRACE", &sp_limits.maxbacktrace, 1, 1024 },
	{ "MAXERRORS", &sp_limits.maxerrors, 0, HIGHEST },
	{ "MAXSKIPPED", &sp_limits.maxskipped, 0, HIGHEST },
	{ "MAXTRYLOCK", &sp_limits.maxtrylock, 0, 1000000 },
	{ "TRYLOCKDELAY", &sp_limits.trylockdelay, 1, 1000 },
	{ "KRETACTIVE", &sp_limits.kretactive, 0, 1000000 },
	{ "MAXTASKS", &sp_limits.maxtasks, 1, 1 << 22 },
	{ "STP_PROCFS_BUFSIZE", &sp_limits.stp_procfs_bufsize, 1, 1 << 26 },
	{ "STP_OVERLOAD_THRESHOLD", &sp_limits.stp_overload_threshold, 0, HIGHEST },
	{ "STP_OVERLOAD_INTERVAL", &sp_limits.stp_overload_interval, 1, HIGHEST },
	{ ".target", &sp_session.target, 0, HIGHEST },
	{ ".origins", &sp_session.tells_origins, 0, 1 },
};

static bool same(const char *left, const char *right)
{
	return sp_equal(sp_c_string(left), sp_c_string(right));
}

static u32 digit_of(char character)
{
	if (character >= '0' && character <= '9')
		return character - '0';
	character |= 'a' - 'A';
	return character >= 'a' && character <= 'f' ? character - 'a' + 10 : 16;
}

/* As a script spells numbers: decimal, 0x hexadecimal or 0 octal. */
static bool parse_number(const char *text, s64 *number)
{
	bool negative = *text == '-';
	u64 magnitude = 0;
	u32 base = 10;

	text += negative || *text == '+';
	if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X')) {
		base = 16;
		text += 2;
	} else if (text[0] == '0') {
		base = 8;
	}
	do {
		u64 low = (u64)(u32)magnitude * base + digit_of(*text);
		u64 high = (magnitude >> 32) * base + (low >> 32);

		if (digit_of(*text) >= base || high >> 32)
			return false;
		magnitude = high << 32 | (u32)low;
	} while (*++text);
	*number = negative ? -magnitude : magnitude;
	return true;
}

static bool read_number(const char *name, const char *text, s64 *number, s64 least, s64 most)
{
	s64 value;

	if (!parse_number(text, &value))
		return sp_refuse(0, "%s takes a 64-bit whole number, not '%s'",
				 SP_STRING(sp_c_string(name)), SP_STRING(sp_c_string(text)));
	if (value < least || value > most)
		return sp_refuse(0, "%s must be between %d and %d", SP_STRING(sp_c_string(name)),
				 SP_NUMBER(least), SP_NUMBER(most));
	*number = value;
	return true;
}

static bool set_global(const struct sp_global *global, const char *value)
{
	struct sp_str name = sp_c_string(global->name), text = sp_c_string(value);

	if (global->map)
		return sp_refuse(0, "'%s' is an array or an aggregate, so it takes no value; "
				    "an array's size is set with %s.size=N",
				 SP_STRING(name), SP_STRING(name));
	if (global->number)
		return read_number(global->name, value, global->number, -HIGHEST - 1, HIGHEST);
	if (!global->string)
		return true;
	if (text.length >= sp_script.max_string)
		return sp_refuse(0, "the value for '%s' is longer than %d bytes; "
				    "build the script with a higher -DMAXSTRINGLEN",
				 SP_STRING(name), SP_NUMBER(sp_script.max_string - 1));
	sp_assign(global->string, text);
	return true;
}

static bool names_size_of(const char *name, const struct sp_global *global)
{
	const char *prefix = global->name;

	for (; *prefix && *prefix == *name; prefix++)
		name++;
	return !*prefix && same(name, ".size") && global->map && *global->map->key_types;
}

static bool set_timezone(const char *name, const char *value)
{
	s64 offset;

	if (same(name, ".timezone_name")) {
		for (u32 i = 0; i < sizeof(timezone_name) - 1 && (timezone_name[i] = value[i]); i++)
			;
		return true;
	}
	if (!read_number(name, value, &offset, -86400, 86400))
		return false;
	sp_timezone_offset = offset;
	return true;
}

sp_cold bool sp_configure(const char *name, const char *value)
{
	for (u32 i = 0; i < sp_script.global_count; i++) {
		const struct sp_global *global = &sp_script.globals[i];
		s64 size;

		if (same(name, global->name))
			return set_global(global, value);
		if (!names_size_of(name, global))
			continue;
		if (!read_number(name, value, &size, 1, SP_MOST_ELEMENTS))
			return false;
		global->map->capacity = size;
		return true;
	}
	for (const struct limit *l = limits; l < limits + sizeof(limits) / sizeof(*l); l++) {
		if (!same(name, l->name))
			continue;
		if (!read_number(name, value, l->value, l->least, l->most))
			return false;
		/* As at translation time, begin and end probes get ten times as much. */
		if (l->value == &sp_limits.maxaction)
			sp_limits.maxaction_interruptible =
				*l->value > HIGHEST / 10 ? HIGHEST : *l->value * 10;
		return true;
	}
	if (same(name, ".timezone_name") || same(name, ".timezone_offset"))
		return set_timezone(name, value);
	return sp_refuse(0, "the script has no global named '%s', and that is no limit that can be "
			    "set at load time; check the spelling",
			 SP_STRING(sp_c_string(name)));
}
