/* The script's own files, wherever a runtime keeps them. */
#include "core/request.h"

static bool is_for(const struct sp_file_site *site, const struct sp_file *file, bool on_write)
{
	return site->file == file && site->on_write == on_write;
}

bool sp_has_file_site(const struct sp_file *file, bool on_write)
{
	for (u32 i = 0; i < sp_file_site_count; i++)
		if (is_for(&sp_file_sites[i], file, on_write))
			return true;
	return false;
}

u32 sp_stated_size(const struct sp_file *file)
{
	return file->size ?: sp_limits.stp_procfs_bufsize;
}

bool sp_serve_file(const struct sp_file *file, bool on_write, struct sp_request_text *value)
{
	for (u32 i = 0; i < sp_file_site_count; i++)
		if (is_for(&sp_file_sites[i], file, on_write) && !sp_serve(sp_file_sites[i].site, value))
			return false;
	return true;
}
