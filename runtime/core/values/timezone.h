/* The time zone that the runner found at the start. */
#ifndef SP_TIMEZONE_H
#define SP_TIMEZONE_H

#include "core/values/buffer.h"
#include "core/context.h"

extern long sp_timezone_offset;	/* seconds east of UTC, like tm_gmtoff */
extern const char *sp_timezone_name;

static inline s64 sp_seconds_east(sp_unused struct sp_context *c)
{
	return sp_timezone_offset;
}

static inline void sp_zone_name(sp_unused struct sp_context *c, struct sp_buffer *name)
{
	sp_assign(name, sp_c_string(sp_timezone_name));
}

#endif
