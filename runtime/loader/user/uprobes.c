/* Probes on the instructions of programs and libraries. */
#include <errno.h>

#include "core/values/buffer.h"
#include "core/session.h"
#include "loader/attach/attach.h"
#include "loader/user/file_probes.h"
#include "loader/perf/perf_events.h"
#include "loader/attach/sites.h"
#include "runner/manifest.h"

static bool place(const struct sp_uprobe_site *site, int descriptor, struct file_guard *guard)
{
	int event = open_uprobe(descriptor, site->file_offset, site->semaphore);

	return guard_probe(guard, attach_with_cookie(event, site->program, site->cookie)) >= 0 ||
	       sp_refuse(errno, "the kernel refused a probe at address %#x of %s; "
				"check that the file is on a local file system, and that no "
				"other tracer probes that place with another semaphore",
			 SP_NUMBER(site->address),
			 SP_STRING(sp_c_string(manifest.files.items[site->file].value)));
}

/* The kernel calls the newest consumer first, and they must run in the table's order. */
static bool place_in(u32 file, int descriptor, struct file_guard *guard)
{
	for (u32 i = sp_uprobe_site_count; i--;)
		if (sp_uprobe_sites[i].file == file && !place(&sp_uprobe_sites[i], descriptor, guard))
			return false;
	return true;
}

static bool has_sites(u32 file)
{
	for (u32 i = 0; i < sp_uprobe_site_count; i++)
		if (sp_uprobe_sites[i].file == file)
			return true;
	return false;
}

static bool arm(void)
{
	return keep_probes_in_files(has_sites, place_in);
}

const struct sp_family sp_bpf_uprobe_family = { .arm = arm, .disarm = leave_attached };
