/* The path of a mapped file. d_path() would wait for a rename that the handler has interrupted. */
#include <linux/fs.h>
#include <linux/fs_struct.h>
#include <linux/mount.h>

#include "module/memory/mappings.h"
#include "module/memory/vma_tree.h"
#include "core/values/buffer.h"

#define MOST_STEPS 256

/* How the kernel's private struct mount has begun since 3.13. It is checked at each use. */
struct mount_head {
	struct hlist_node hash;
	struct mount_head *parent;
	struct dentry *mountpoint;
	struct vfsmount public;
};

/* A path is written backwards, from the end of the buffer. If it is too long, its end is kept. */
struct writer {
	char *text;
	u32 start;
};

static bool prepend(struct writer *writer, const struct dentry *dentry)
{
	struct qstr name;

	if (!sp_peek(&name, &dentry->d_name) || name.len >= writer->start ||
	    copy_from_kernel_nofault(writer->text + writer->start - name.len, name.name, name.len))
		return false;
	writer->start -= name.len + 1;
	writer->text[writer->start] = '/';
	return true;
}

static bool leave_mount(struct path *path)
{
	struct super_block *outer, *below;
	struct mount_head mount;

	if (!sp_peek(&mount, container_of(path->mnt, struct mount_head, public)) ||
	    &mount.parent->public == path->mnt || !sp_peek(&outer, &mount.parent->public.mnt_sb) ||
	    !sp_peek(&below, &mount.mountpoint->d_sb) || outer != below)
		return false;
	*path = (struct path){ .mnt = &mount.parent->public, .dentry = mount.mountpoint };
	return true;
}

static void write_path(struct writer *writer, struct path path)
{
	struct path root = current->fs ? current->fs->root : (struct path){ };
	struct dentry *top, *parent;

	for (u32 steps = 0; steps < MOST_STEPS; steps++) {
		if (path.mnt == root.mnt && path.dentry == root.dentry)
			return;
		if (!sp_peek(&top, &path.mnt->mnt_root) || !sp_peek(&parent, &path.dentry->d_parent))
			return;
		if (path.dentry == top) {
			if (!leave_mount(&path))
				return;
			continue;
		}
		/* A file in no directory, such as a memfd, is its own parent. */
		if (!prepend(writer, path.dentry) || parent == path.dentry)
			return;
		path.dentry = parent;
	}
}

static bool path_of(const struct file *file, struct path *path)
{
#if SP_HAVE_FILE_USER_PATH
	fmode_t mode;

	/* Since 6.7, overlayfs maps the file below. The function only works out an address. */
	if (sp_peek(&mode, &file->f_mode) && (mode & FMODE_BACKING))
		return sp_peek(path, backing_file_user_path((struct file *)file));
#endif
	return sp_peek(path, &file->f_path);
}

void sp_mapping_name(const struct sp_mapping *mapping, struct sp_buffer *name)
{
	u32 room = sp_script.max_string - 1;
	struct writer writer = { name->text, room };
	struct path path;

	if (mapping->object == SP_VDSO) {
		sp_assign(name, sp_c_string("[vdso]"));
		return;
	}
	if (mapping->file && path_of(mapping->file, &path))
		write_path(&writer, path);
	memmove(name->text, name->text + writer.start, room - writer.start);
	sp_truncate(name, strnlen(name->text, room - writer.start));
}
