/* The table of the census engine. */
#ifndef SP_CENSUS_H
#define SP_CENSUS_H

#include "core/script.h"

struct sp_census_site {
	const struct sp_site *site;
};

extern const struct sp_family sp_census_family;
extern const struct sp_census_site sp_census_sites[];
extern const u32 sp_census_site_count;

#endif
