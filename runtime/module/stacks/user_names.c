#include "module/memory/access.h"
#include "module/stacks/user_images.h"
#include "core/stacks/unloaded_code.h"

/* The task of a begin, end or error probe is the runner, which no script means. */
void sp_name_user_address(struct sp_context *c, struct sp_name *name)
{
	struct sp_mapping mapping;

	if (!sp_is_address(name->address))
		return;
	name->address = (unsigned long)name->address;
	if (c->is_phase || !sp_find_mapping(name->address - name->follows_call, &mapping)) {
		sp_name_in_past_code(name);
	} else if (sp_image_of(&mapping)) {
		sp_name_in_image(sp_image_of(&mapping), sp_bias_of(&mapping), name);
	} else {
		sp_mapping_name(&mapping, c->message);
		name->module = sp_view(c->message);
		name->module_offset = name->address - mapping.bias;
	}
}
