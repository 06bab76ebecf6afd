/*
 * process.begin, .end, .thread.begin and .thread.end, with the rules of module/tasks/task_finder.c.
 *
 * One of the programs here runs first on a tracepoint, and leaves its news for the handlers, which
 * are attached behind it. There is no lock: an event belongs to whoever adds the task to the hash,
 * or deletes it.
 */
#ifndef SP_BPF_TASK_FINDER_H
#define SP_BPF_TASK_FINDER_H

#include "bpf/tasks/task.h"
#include "bpf/tasks/task_requests.h"

#define SP_PF_EXITING 0x4
#define SP_PF_KTHREAD 0x200000

enum sp_task_event { SP_TASK_BEGIN, SP_TASK_END, SP_TASK_THREAD_BEGIN, SP_TASK_THREAD_END };

struct sp_news {
	u64 events;		/* a bit for each */
	u64 task;
	u64 process;		/* its ID */
	u64 executables[2];	/* of what begins, and of what ends */
	u64 is_elsewhere;	/* the task's memory is not the current task's */
};

#if SP_CAN_PREEMPT_TRACEPOINTS
/* Between two programs, the thread may lose its CPU or move to another. Its news goes with it. */
SP_MAP(sp_news, SP_LRU_HASH, 4, sizeof(struct sp_news), 4096);
#define sp_news_key() ((u32)bpf_get_current_pid_tgid())
#else
SP_MAP(sp_news, SP_PERCPU_ARRAY, 4, sizeof(struct sp_news), 1);
#define sp_news_key() 0
#endif

/* The value is the executable. */
SP_MAP(sp_tasks, SP_HASH, 4, 8, 1);
SP_MAP(sp_overflow, SP_ARRAY, 4, 8, 1);

#if SP_EXECUTABLE_COUNT
#include "bpf/tasks/executables.h"
#else
#define sp_executable_of(task) 0
#endif

/* For handlers. */

#define SP_NEWS(member) ({						\
	struct sp_news *news = sp_entry_of(&sp_news, sp_news_key());	\
									\
	news ? news->member : 0;					\
})

sp_traceable_inline u64 sp_subject(enum sp_task_event event)
{
	bool is_of_thread = event == SP_TASK_THREAD_BEGIN || event == SP_TASK_THREAD_END;

	return is_of_thread ? SP_NEWS(task) : SP_POINTER(SP_NEWS(task), TASK_STRUCT_GROUP_LEADER);
}

/* The rest keeps the news. */

sp_traceable_inline struct sp_news *sp_clear_news(u64 task)
{
	struct sp_news fresh = { .task = task, .process = SP_INTEGER(task, TASK_STRUCT_TGID) }, *news;
	u32 key = sp_news_key();

	if (SP_CAN_PREEMPT_TRACEPOINTS)
		bpf_map_update_elem(&sp_news, &key, &fresh, BPF_NOEXIST);
	news = sp_entry_of(&sp_news, key);
	if (news)
		*news = fresh;
	return news;
}

sp_inline void sp_stop_for_overflow(void)
{
	u64 *has_overflowed = sp_entry_of(&sp_overflow, 0);
	struct sp_scratch *any = sp_entry_of(&sp_scratch_map, 0);

	if (has_overflowed && any)
		*has_overflowed = *sp_word(any, SP_WORD_STOPPED) = true;
}

sp_inline bool sp_add_task(u32 id, u64 executable)
{
	int error = bpf_map_update_elem(&sp_tasks, &id, &executable, BPF_NOEXIST);

	if (error == -SP_E2BIG)
		sp_stop_for_overflow();
	return !error;
}

/* Begins whichever of the task and its process has not begun. */
sp_traceable_inline void sp_adopt(struct sp_news *news)
{
	struct sp_task_request *request = sp_entry_of(&sp_request, 0);
	u32 id = SP_INTEGER(news->task, TASK_STRUCT_PID);
	u64 mark = sp_mark_of(news->process);

	if (!request || !request->is_following || (request->has_target && !mark))
		return;
	if (!SP_POINTER(news->task, TASK_STRUCT_MM) ||
	    SP_INTEGER(news->task, TASK_STRUCT_FLAGS) & (SP_PF_EXITING | SP_PF_KTHREAD))
		return;
	news->executables[0] = sp_executable_of(news->task);
	if (sp_add_task(news->process, news->executables[0]))
		news->events |= 1 << SP_TASK_BEGIN;
	if (SP_FOLLOWS_THREADS && id != news->process && sp_add_task(id, news->executables[0]))
		news->events |= 1 << SP_TASK_THREAD_BEGIN;
}

sp_inline void sp_end_task(struct sp_news *news, u32 id, enum sp_task_event event)
{
	u64 *executable = bpf_map_lookup_elem(&sp_tasks, &id);

	if (!executable)
		return;
	news->executables[1] = *executable;
	if (!bpf_map_delete_elem(&sp_tasks, &id))
		news->events |= 1 << event;
}

sp_section("raw_tracepoint") int sp_note_fork(const u64 *arguments)
{
	struct sp_news *news = sp_clear_news(arguments[1]);

	if (news)
		sp_adopt(news);
	return 0;
}

sp_section("raw_tracepoint") int sp_note_exec(const u64 *arguments)
{
	struct sp_news *news = sp_clear_news(arguments[0]);
	u32 old_id = arguments[1];

	if (!news)
		return 0;
	if (old_id != news->process)
		sp_end_task(news, old_id, SP_TASK_THREAD_END);
	sp_end_task(news, news->process, SP_TASK_END);
	sp_adopt(news);
	return 0;
}

sp_section("raw_tracepoint") int sp_note_exit(const u64 *arguments)
{
	struct sp_news *news = sp_clear_news(arguments[0]);
	u32 id = bpf_get_current_pid_tgid();

	if (!news)
		return 0;
	if (id != news->process)
		sp_end_task(news, id, SP_TASK_THREAD_END);
	if (sp_is_last_thread())
		sp_end_task(news, news->process, SP_TASK_END);
	return 0;
}

/* A task that has been released may be anything by now, but then its neighbour disowns it. */
sp_inline bool sp_is_listed(u64 node)
{
	return sp_fetch(sp_fetch(node, SP_WORD_SIZE) + SP_WORD_SIZE, SP_WORD_SIZE) == node;
}

sp_traceable_inline u64 sp_first_thread(u64 leader)
{
	u64 head = SP_POINTER(leader, TASK_STRUCT_SIGNAL) + SP_AT_SIGNAL_STRUCT_THREAD_HEAD;

	return sp_fetch(head, SP_WORD_SIZE) - SP_AT_TASK_STRUCT_THREAD_NODE;
}

sp_traceable_inline void sp_step_on(struct sp_task_request *request)
{
	u64 head = SP_POINTER(request->process, TASK_STRUCT_SIGNAL) + SP_AT_SIGNAL_STRUCT_THREAD_HEAD;
	u64 next = SP_POINTER(request->task, TASK_STRUCT_THREAD_NODE);

	if (next != head) {
		request->task = next - SP_AT_TASK_STRUCT_THREAD_NODE;
		return;
	}
	request->process = SP_POINTER(request->process, TASK_STRUCT_TASKS) - SP_AT_TASK_STRUCT_TASKS;
	request->task = request->process == request->first_process ? 0 : sp_first_thread(request->process);
}

/* Its exit may have passed between the test and the insertion. */
sp_traceable_inline void sp_take_back_if_exiting(struct sp_news *news)
{
	u32 id = SP_INTEGER(news->task, TASK_STRUCT_PID), process = news->process;
	u64 signal = SP_POINTER(news->task, TASK_STRUCT_SIGNAL);

	if (!(SP_INTEGER(news->task, TASK_STRUCT_FLAGS) & SP_PF_EXITING))
		return;
	if (news->events & 1 << SP_TASK_THREAD_BEGIN && !bpf_map_delete_elem(&sp_tasks, &id))
		news->events &= ~(1 << SP_TASK_THREAD_BEGIN);
	if (news->events & 1 << SP_TASK_BEGIN && !SP_INTEGER(signal, SIGNAL_STRUCT_LIVE) &&
	    !bpf_map_delete_elem(&sp_tasks, &process))
		news->events &= ~(1 << SP_TASK_BEGIN);
}

/* One step through the kernel's lists of tasks. If its place is gone, it goes back to the start. */
sp_section("raw_tracepoint") int sp_visit_task(sp_unused void *arguments)
{
	struct sp_task_request *request = sp_take_request();
	struct sp_news *news;

	if (!request) {
		sp_clear_news(0);
		return 0;
	}
	if (!request->process || !sp_is_listed(request->process + SP_AT_TASK_STRUCT_TASKS)) {
		request->process = SP_POINTER(sp_this_task(), TASK_STRUCT_GROUP_LEADER);
		request->first_process = request->task = request->process;
	}
	if (!sp_is_listed(request->task + SP_AT_TASK_STRUCT_THREAD_NODE) ||
	    SP_POINTER(request->task, TASK_STRUCT_GROUP_LEADER) != request->process)
		request->task = sp_first_thread(request->process);

	news = sp_clear_news(request->task);
	if (news && news->process != request->left_out) {
		news->is_elsewhere = true;
		sp_adopt(news);
		sp_take_back_if_exiting(news);
	}
	sp_step_on(request);
	return 0;
}

#endif
