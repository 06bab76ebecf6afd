/* Tells the programs of bpf/tasks/executables.h which files the selectors name. */
#include "loader/attach/attach.h"
#include "loader/user/file_probes.h"
#include "loader/object.h"
#include "loader/tasks/task_requests.h"
#include "loader/tasks/task_sites.h"
#include "runner/report.h"

static u64 inode_of(int descriptor)
{
	struct sp_task_request request;

	/* The task finder keeps its state there. */
	read_entry(map_named("sp_request"), 0, &request);
	request.descriptor = descriptor;
	make_request(&request);
	return request.executable;
}

static void update(u32 file, int descriptor, bool is_attached)
{
	int map = map_named("sp_executables");
	u8 nothing = 0;

	for (u32 i = 0; i < sp_following.executable_count; i++) {
		struct sp_executable key = { .number = i };

		if (sp_following.executables[i] != file)
			continue;
		key.inode = inode_of(descriptor);
		if (!is_attached)
			bpf_map_delete_elem(map, &key);
		else if (bpf_map_update_elem(map, &key, &nothing, BPF_ANY))
			report_warning("too many old copies of %s are in use, so the newest is not "
				       "followed; start the script again", manifest.files.items[file].value);
	}
}

static bool arm(void)
{
	attach_to_tracepoint("task_rename", "sp_learn_executable");
	keep_table_of_files(update);
	return true;
}

const struct sp_family sp_bpf_executable_family = { .arm = arm, .disarm = leave_attached };
