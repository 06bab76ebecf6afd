#define _FILE_OFFSET_BITS 64
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "core/session.h"
#include "loader/user/file_probes.h"
#include "runner/files/file_identity.h"
#include "runner/files/probed_file.h"
#include "runner/report.h"

#define MOST_TABLES 2

/* A file that has its uprobes. The list is under lock_guards(). */
struct placed {
	u32 number;
	int descriptor;
	struct file_guard *guard;
	struct placed *next;
};

static struct placed *all_placed;
static bool (*place_probes)(u32 file, int descriptor, struct file_guard *guard);
static bool (*has_uprobes)(u32 file);
static void (*tables[MOST_TABLES])(u32 file, int descriptor, bool is_attached);
static u32 table_count;

static struct placed **link_to(int descriptor)
{
	struct placed **link = &all_placed;

	while (*link && (*link)->descriptor != descriptor)
		link = &(*link)->next;
	return link;
}

static void forget(struct placed *placed)
{
	*link_to(placed->descriptor) = placed->next;
	free(placed);
}

static void before_change(void *data)
{
	struct placed *placed = data;

	review_probed_file(placed->number);
	forget(placed);
}

static void remove_probes(int descriptor)
{
	struct placed *placed = *link_to(descriptor);

	if (placed) {
		end_guard(placed->guard);
		forget(placed);
	}
}

static bool place(u32 number, int descriptor)
{
	struct placed *placed = grow(NULL, sizeof(*placed));
	bool is_same, is_placed;

	*placed = (struct placed){
		number, descriptor, guard_file(descriptor, before_change, placed), all_placed };
	all_placed = placed;
	/* It may have changed before it had a guard. If so, the runner is about to notice. */
	is_same = identify_file(descriptor, &manifest.files.items[number]).is_wanted;
	is_placed = is_same && place_probes(number, descriptor, placed->guard);
	if (!is_placed)
		remove_probes(descriptor);
	return is_placed || !is_same;
}

/* Any change, even chmod, may copy a file of an overlay up to another inode, and nothing shows that. */
static bool may_have_moved(int descriptor)
{
	struct statfs system;
	struct stat status;

	return !fstatfs(descriptor, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC &&
	       !fstat(descriptor, &status) && status.st_nlink;
}

static void update_tables(u32 number, int descriptor, bool is_attached)
{
	for (u32 i = 0; i < table_count; i++)
		tables[i](number, descriptor, is_attached);
}

static enum file_attachment attach_file(u32 number, int descriptor, sp_unused u64 identity_size)
{
	enum file_attachment outcome = FILE_IS_ATTACHED;

	update_tables(number, descriptor, true);
	if (!has_uprobes || !has_uprobes(number))
		return descriptor == probed_files[number] ? FILE_WAS_ATTACHED : FILE_IS_ATTACHED;
	lock_guards();
	if (may_have_moved(descriptor))
		remove_probes(descriptor);
	if (*link_to(descriptor))
		outcome = FILE_WAS_ATTACHED;
	else if (!sp_session.stopping && !place(number, descriptor))
		outcome = refuse_file(number, sp_session.refusal, sp_session.refusal_errno);
	unlock_guards();
	return outcome;
}

static void detach_file(u32 number, int descriptor)
{
	update_tables(number, descriptor, false);
	lock_guards();
	remove_probes(descriptor);
	unlock_guards();
}

const struct file_backend loader_file_backend = { attach_file, detach_file };

bool keep_probes_in_files(bool (*has_sites)(u32 file),
			  bool (*place_in)(u32 file, int descriptor, struct file_guard *guard))
{
	bool is_placed = true;

	place_probes = place_in;
	has_uprobes = has_sites;
	for (u32 i = 0; is_placed && i < manifest.files.count; i++) {
		lock_guards();
		is_placed = !has_uprobes(i) || place(i, probed_files[i]);
		unlock_guards();
	}
	return is_placed;
}

void keep_table_of_files(void (*update)(u32 file, int descriptor, bool is_attached))
{
	tables[table_count++] = update;
	for (u32 i = 0; i < manifest.files.count; i++)
		update(i, probed_files[i], true);
}
