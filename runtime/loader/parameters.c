/* CO-RE finds members, but parameters are read from where they were in the kernel built for. */
#include <bpf/btf.h>
#include <string.h>

#include "loader/attach/attach.h"
#include "loader/verifier_log.h"
#include "loader/attach/sites.h"
#include "runner/manifest.h"
#include "runner/report.h"

/* One that has only changed its name is taken to be the same. */
static bool has_moved(const struct btf *kernel, const struct sp_relied_parameter *parameter)
{
	int function = btf__find_by_name_kind(kernel, parameter->function, BTF_KIND_FUNC);
	const struct btf_type *prototype;

	if (function < 0)
		return false;
	prototype = btf__type_by_id(kernel, btf__type_by_id(kernel, function)->type);
	for (u32 i = 0; i < btf_vlen(prototype); i++)
		if (!strcmp(btf__name_by_offset(kernel, btf_params(prototype)[i].name_off),
			    parameter->name))
			return i != parameter->position;
	return btf_vlen(prototype) != parameter->out_of;
}

static bool check(void)
{
	struct btf *kernel = btf__load_vmlinux_btf();

	if (!kernel)
		die(WITHOUT_BTF);
	for (const struct sp_relied_parameter *parameter = sp_parameters;
	     parameter < sp_parameters + sp_parameter_count; parameter++)
		if (has_moved(kernel, parameter))
			die("in this kernel, $%s is not parameter %u of %s()\n%s\n"
			    "Build the script again for this kernel.", parameter->name,
			    parameter->position + 1, parameter->function,
			    manifest.locations.items[parameter->attachment->location - 1].value);
	btf__free(kernel);
	return true;
}

const struct sp_family sp_bpf_parameter_family = { .arm = check, .disarm = leave_attached };
