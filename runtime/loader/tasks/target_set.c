/* Marks the target's descendants and the processes of process(PID). Programs mark those to come. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/session.h"
#include "core/target_queries.h"
#include "loader/attach/attach.h"
#include "loader/object.h"
#include "loader/tasks/task_requests.h"
#include "loader/tasks/task_sites.h"
#include "runner/report.h"

static u32 entry_count;

/* A field of /proc/PID/status, or -1. */
static long status_of(long pid, const char *format)
{
	char line[128];
	long value = -1;
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%ld/status", pid);
	if (!(status = fopen(line, "re")))
		return -1;
	while (fgets(line, sizeof(line), status) && sscanf(line, format, &value) != 1)
		;
	fclose(status);
	return value;
}

static u8 mark_of(s64 pid)
{
	u8 marks[SP_MARKS_PER_ENTRY];

	if (pid <= 0 || pid / SP_MARKS_PER_ENTRY >= entry_count)
		return 0;
	read_entry(map_named("sp_marks"), pid / SP_MARKS_PER_ENTRY, marks);
	return marks[pid % SP_MARKS_PER_ENTRY];
}

static void add_mark(long pid, enum sp_mark mark)
{
	u8 marks[SP_MARKS_PER_ENTRY];

	read_entry(map_named("sp_marks"), pid / SP_MARKS_PER_ENTRY, marks);
	marks[pid % SP_MARKS_PER_ENTRY] |= mark;
	write_entry(map_named("sp_marks"), pid / SP_MARKS_PER_ENTRY, marks);
}

/* The lowest ID of a process above `after` that passes the test, or 0. */
static long next_process(DIR *processes, long after, bool (*passes)(long pid))
{
	struct dirent *entry;

	while ((entry = readdir(processes)))
		if (atol(entry->d_name) > after && passes(atol(entry->d_name)))
			return atol(entry->d_name);
	return 0;
}

static DIR *open_processes(void)
{
	DIR *processes = opendir("/proc");

	if (!processes)
		die("cannot list the processes: %m; try 'mount -t proc proc /proc'");
	return processes;
}

static bool is_unmarked_child(long pid)
{
	return !(mark_of(pid) & SP_DESCENDANT) && mark_of(status_of(pid, "PPid: %ld")) & SP_DESCENDANT;
}

/* IDs wrap around, so a child may come before its parent. */
static void mark_descendants(void)
{
	for (bool has_grown = true; has_grown;) {
		DIR *processes = open_processes();
		long pid;

		has_grown = false;
		while ((pid = next_process(processes, 0, is_unmarked_child))) {
			add_mark(pid, SP_DESCENDANT);
			has_grown = true;
		}
		closedir(processes);
	}
}

static bool needs_marks(void)
{
	return sp_session.target || sp_following.pid_count;
}

/* The kernel's limit, since pid_max can be raised at any time. */
static void size_maps(void)
{
	if (needs_marks())
		entry_count = (sp_loader.word_size == 8 ? 1 << 22 : 1 << 15) / SP_MARKS_PER_ENTRY;
	resize_map("sp_marks", entry_count ?: 1);
}

static bool arm(void)
{
	bool has_descendants = sp_session.target && !target_is_command();

	if (!needs_marks())
		return true;
	require_global_pids();
	if (!sp_following.sees_forks)
		return sp_refuse(0, "BPF cannot follow -c, -x or process(PID) without the kernel's types; "
				    "build the script with the kernel's BTF or headers at hand");
	for (u32 i = 0; i < sp_following.pid_count; i++) {
		int pid = sp_following.pids[i];

		if (status_of(pid, "Tgid: %ld") != pid)
			return sp_refuse(0, SP_NO_SUCH_PROCESS, SP_NUMBER(pid), SP_NUMBER(pid));
		add_mark(pid, SP_NAMED);
	}
	if (sp_session.target) {
		/* -x may name any of its threads. */
		long process = status_of(sp_session.target, "Tgid: %ld");

		add_mark(process > 0 ? process : sp_session.target, SP_DESCENDANT);
	}

	/* A write could undo a program's mark nearby, so the second search is only for stragglers. */
	if (has_descendants)
		mark_descendants();
	attach_to_tracepoint("sched_process_fork", "sp_mark_child");
	if (has_descendants)
		mark_descendants();
	if (sp_following.sees_exits)
		attach_to_tracepoint("sched_process_exit", "sp_mark_exit");
	return true;
}

const struct sp_family sp_bpf_target_set_family = {
	.prepare = size_maps, .arm = arm, .disarm = leave_attached
};

s64 sp_parent_of(sp_unused struct sp_context *c, s64 pid)
{
	return status_of(pid, "PPid: %ld");
}

static bool is_descendant(long pid)
{
	return mark_of(pid) & SP_DESCENDANT;
}

s64 sp_in_target_set(sp_unused struct sp_context *c, s64 pid)
{
	return mark_of(pid) & SP_DESCENDANT && !kill(pid, 0);
}

s64 sp_next_in_target_set(sp_unused struct sp_context *c, s64 pid)
{
	DIR *processes = open_processes();

	pid = next_process(processes, pid, is_descendant);
	closedir(processes);
	return pid;
}
