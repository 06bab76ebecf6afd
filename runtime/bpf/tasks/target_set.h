/* Which processes a run is about. SP_AT_STRUCT_MEMBER is the offset of a member in the kernel. */
#ifndef SP_BPF_TARGET_SET_H
#define SP_BPF_TARGET_SET_H

#include "bpf/tasks/task.h"
#include "bpf/tasks/task_protocol.h"

SP_MAP(sp_marks, SP_ARRAY, 4, SP_MARKS_PER_ENTRY, 1);

/* With --portable an offset is a relocation, which only a traceable function can have. */
#define SP_POINTER(holder, member) sp_fetch((holder) + SP_AT_##member, SP_WORD_SIZE)
#define SP_INTEGER(holder, member) sp_fetch((holder) + SP_AT_##member, sizeof(u32))

sp_inline u64 sp_this_task(void)
{
	return sp_kernel_word(bpf_get_current_task());
}

sp_inline u32 sp_this_process(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

sp_inline u8 *sp_place_of_mark(u32 pid)
{
	u8 *marks = sp_entry_of(&sp_marks, pid / SP_MARKS_PER_ENTRY);

	return marks ? marks + sp_masked(pid % SP_MARKS_PER_ENTRY, SP_MARKS_PER_ENTRY - 1) : NULL;
}

sp_inline u64 sp_mark_of(u32 pid)
{
	u8 *mark = sp_place_of_mark(pid);

	return mark ? *mark : 0;
}

sp_inline bool sp_is_traced(struct sp_scratch *c, u32 pid)
{
	return !*sp_word(c, SP_WORD_TARGET) || sp_mark_of(pid) & SP_DESCENDANT;
}

sp_inline bool sp_is_named(u32 pid, u32 wanted)
{
	return pid == wanted && sp_mark_of(pid) & SP_NAMED;
}

/* A process is still one of them in its last moments. */
sp_inline s64 sp_in_target_set(sp_unused struct sp_scratch *c, s64 pid)
{
	u64 mark = pid == (u32)pid ? sp_mark_of(pid) : 0;

	return mark & SP_DESCENDANT && (!(mark & SP_GONE) || pid == sp_this_process());
}

#ifdef SP_AT_TASK_STRUCT_PID
sp_section("raw_tracepoint") int sp_mark_child(const u64 *arguments)
{
	u64 child = arguments[1];
	u32 id = SP_INTEGER(child, TASK_STRUCT_PID);
	bool is_process = id == SP_INTEGER(child, TASK_STRUCT_TGID);
	u64 inherited = is_process ? sp_mark_of(sp_this_process()) & SP_DESCENDANT : 0;
	u8 *mark = sp_place_of_mark(id);

	if (mark)
		*mark = inherited;
	return 0;
}
#endif

#ifdef SP_AT_SIGNAL_STRUCT_LIVE
sp_traceable_inline bool sp_is_last_thread(void)
{
	return !SP_INTEGER(SP_POINTER(sp_this_task(), TASK_STRUCT_SIGNAL), SIGNAL_STRUCT_LIVE);
}

sp_section("raw_tracepoint") int sp_mark_exit(sp_unused void *arguments)
{
	u8 *mark = sp_is_last_thread() ? sp_place_of_mark(sp_this_process()) : NULL;

	if (mark)
		*mark |= SP_GONE;
	return 0;
}
#endif

#endif
