#ifndef SP_LINK_EVENT_H
#define SP_LINK_EVENT_H

#include "core/script.h"

struct sp_link_site {
	const struct sp_site *site;
	u32 event;
};

extern const struct sp_family sp_link_family;
extern const struct sp_link_site sp_link_sites[];
extern const u32 sp_link_site_count;

#endif
