#include <linux/sched/task_stack.h>

#include "module/memory/build_ids.h"
#include "module/user/probed_files.h"
#include "module/tasks/selectors.h"
#include "module/tasks/target_set.h"
#include "core/platform.h"

/* By selector: that of process(PID), or NULL. */
static struct pid **processes;
static bool has_build_ids;

bool sp_create_selectors(void)
{
	processes = sp_platform_allocate(sp_selector_count * sizeof(*processes));
	if (!processes)
		return sp_refuse(ENOMEM, "cannot allocate the process probes");
	for (u32 i = 0; i < sp_selector_count; i++) {
		const struct sp_selector *selector = &sp_selectors[i];

		has_build_ids |= !!selector->build_id;
		if (!sp_hold_process(selector->pid, &processes[i]))
			return false;
	}
	return true;
}

void sp_destroy_selectors(void)
{
	for (u32 i = 0; processes && i < sp_selector_count; i++)
		put_pid(processes[i]);
	sp_platform_free(processes);
}

bool sp_selects_by_build_id(void)
{
	return has_build_ids;
}

static bool selects(u32 number, const struct sp_identity *identity)
{
	const struct sp_selector *selector = &sp_selectors[number];

	if (processes[number])
		return processes[number] == identity->process;
	if (!identity->is_traced)
		return false;
	if (selector->has_file)
		return sp_is_probed_file(selector->file, identity->executable);
	return !selector->build_id || selector->build_id == identity->build_id;
}

static const char *known_build_id(const struct inode *executable)
{
	char found[SP_BUILD_ID_TEXT_SIZE];

	if (!has_build_ids || !executable || !sp_cached_build_id(executable, found))
		return NULL;
	for (u32 i = 0; i < sp_selector_count; i++)
		if (sp_selectors[i].build_id && !strcmp(sp_selectors[i].build_id, found))
			return sp_selectors[i].build_id;
	return NULL;
}

bool sp_inherit(struct task_struct *child, struct sp_identity *identity)
{
	identity->process = task_tgid(child);
	identity->is_traced = sp_is_traced(child);
	for (u32 i = 0; i < sp_selector_count; i++)
		if (selects(i, identity))
			return true;
	return false;
}

bool sp_identify(struct task_struct *task, struct sp_identity *identity)
{
	identity->executable = sp_executable_of(current->mm);
	identity->build_id = sp_is_traced(task) ? known_build_id(identity->executable) : NULL;
	return sp_inherit(task, identity);
}

/* Those of another task may be changing, unless it is a child that has yet to run. */
static struct pt_regs *registers_of(enum sp_task_event event, struct task_struct *task)
{
	bool is_borrowed = (current->flags & PF_KTHREAD) || (event == SP_TASK_END && task != current);

	return is_borrowed ? NULL : task_pt_regs(task);
}

void sp_announce(enum sp_task_event event, const struct sp_identity *identity,
		 struct task_struct *task, const u64 *arguments)
{
	const struct sp_task_sites *table = &sp_task_sites[event];

	for (const struct sp_task_site *at = table->sites; at < table->sites + table->count; at++) {
		struct sp_context *c;

		if (!selects(at->selector, identity))
			continue;
		c = sp_enter(registers_of(event, task), false);
		if (!c)
			return;
		c->task = task == current ? NULL : task;
		c->arguments = arguments;
		c->in_user_space = true;
		c->is_kprobe = false;
		c->is_return = event == SP_TASK_SYSCALL_RETURN;
		sp_run(c, at->site, at->site->handler, sp_limits.maxaction);
		c->task = NULL;
		sp_leave(c, true);
	}
}
