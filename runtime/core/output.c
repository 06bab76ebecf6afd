#include "core/values/bytes.h"
#include "core/output.h"
#include "core/platform.h"

u32 sp_staging_size(void)
{
	u32 longest = sp_script.max_string > SP_BLOB_SIZE ? sp_script.max_string : SP_BLOB_SIZE;

	return sizeof(struct sp_record) + SP_MAX_RECORD_VALUES * (sizeof(u32) + longest + 1);
}

static void deliver(struct sp_context *c, bool urgent)
{
	sp_platform_deliver(c, urgent);
	c->staged = 0;
	c->staged_records = 0;
}

void sp_flush(struct sp_context *c)
{
	if (c->staged)
		deliver(c, false);
}

static sp_noinline void make_room(struct sp_context *c, const char *types,
				  const union sp_value *values)
{
	u32 size = sizeof(struct sp_record);

	for (; *types; types++, values++)
		size += *types == 'n' ? sizeof(s64) : sizeof(u32) + values->string.length + 1;
	if (c->staged + size > sp_staging_size()) {
		c->may_restart = false;
		deliver(c, false);
	}
}

void sp_record(struct sp_context *c, u32 kind, const char *types, const union sp_value *values)
{
	struct sp_record record = { .kind = kind };
	char *start, *cursor;

	/* Alone, any record fits. */
	if (c->staged)
		make_room(c, types, values);
	start = c->staging + c->staged;
	cursor = start + sizeof(record);
	for (; *types; types++, values++) {
		if (*types == 'n') {
			__builtin_memcpy(cursor, &values->number, sizeof(s64));
			cursor += sizeof(s64);
		} else {
			u32 length = values->string.length;

			__builtin_memcpy(cursor, &length, sizeof(length));
			cursor += sizeof(length);
			sp_move_bytes(cursor, values->string.text, length);
			cursor += length;
			*cursor++ = '\0';
		}
	}
	record.size = cursor - start;
	__builtin_memcpy(start, &record, sizeof(record));
	c->staged += record.size;
	c->staged_records++;
}

sp_cold void sp_record_started(struct sp_context *c)
{
	sp_record(c, SP_RECORD_STARTED, "", NULL);
	deliver(c, true);
}

sp_cold void sp_record_error(struct sp_context *c, u32 location, struct sp_str message)
{
	const union sp_value values[] = { SP_NUMBER(location), SP_STRING(message) };

	sp_flush(c);
	sp_record(c, SP_RECORD_ERROR, "ns", values);
	deliver(c, true);
}
