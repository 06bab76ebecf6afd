/* What a handler that serves several sites knows of the one that was hit. */
#ifndef SP_BPF_SITES_H
#define SP_BPF_SITES_H

#include "bpf/values/strings.h"

struct sp_bpf_site {
	u64 address;	/* as linked */
	char point[SP_POINT_WIDTH];
	char name[SP_NAME_WIDTH];
	char function[SP_FUNCTION_WIDTH];
};

SP_MAP(sp_sites, SP_ARRAY, 4, sizeof(struct sp_bpf_site), SP_SITE_COUNT);

sp_inline u64 sp_site_address(struct sp_scratch *c)
{
	struct sp_bpf_site *site = sp_entry_of(&sp_sites, c->site);

	return site ? site->address : 0;
}

#define SP_SITE_NAME(to, member) do {						\
	struct sp_bpf_site *site = sp_entry_of(&sp_sites, c->site);		\
										\
	if (site)								\
		sp_assign_c_string(c, to, site->member, sizeof(site->member));	\
} while (0)

#endif
