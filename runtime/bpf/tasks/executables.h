/* Programs are known by the address of their inode: no number names a file on every file system. */
#ifndef SP_BPF_EXECUTABLES_H
#define SP_BPF_EXECUTABLES_H

#include "bpf/tasks/task_requests.h"

/* Room for those that have been replaced, and are still running. */
#define SP_OLD_EXECUTABLES 256

SP_MAP(sp_executables, SP_HASH, sizeof(struct sp_executable), 1, SP_EXECUTABLE_COUNT + SP_OLD_EXECUTABLES);

sp_traceable_inline u64 sp_executable_of(u64 task)
{
	return SP_POINTER(SP_POINTER(SP_POINTER(task, TASK_STRUCT_MM), MM_STRUCT_EXE_FILE), FILE_F_INODE);
}

sp_inline bool sp_is_executable(u64 inode, u32 number)
{
	struct sp_executable key = { inode, number };

	return bpf_map_lookup_elem(&sp_executables, &key);
}

sp_section("raw_tracepoint") int sp_learn_executable(sp_unused void *arguments)
{
	struct sp_task_request *request = sp_take_request();
	u64 table, files;

	if (!request)
		return 0;
	table = SP_POINTER(SP_POINTER(sp_this_task(), TASK_STRUCT_FILES), FILES_STRUCT_FDT);
	files = SP_POINTER(table, FDTABLE_FD) + request->descriptor * SP_WORD_SIZE;
	request->executable = SP_POINTER(sp_fetch(files, SP_WORD_SIZE), FILE_F_INODE);
	return 0;
}

#endif
