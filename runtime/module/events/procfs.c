/* The script's own files, in /proc/systemtap/MODULE. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/namei.h>
#include <linux/slab.h>

#include "module/compat/compat.h"
#include "core/values/buffer.h"
#include "core/request.h"
#include "core/session.h"

/* All scripts share this, SystemTap's too. So whoever comes first makes it, and it stays. */
#define SHARED_DIRECTORY "systemtap"
#define BYTES_PER_ELEMENT 256

struct open_file {
	const struct sp_file *file;
	struct mutex lock;
	struct sp_request_text value;	/* what the last read from the start gave */
	bool is_filled;
};

static struct proc_dir_entry *directory;

static int open_file(struct inode *inode, struct file *file)
{
	const struct sp_file *own = pde_data(inode);
	struct open_file *opened;

	if (((file->f_mode & FMODE_READ) && !sp_has_file_site(own, false)) ||
	    ((file->f_mode & FMODE_WRITE) && !sp_has_file_site(own, true)))
		return -EACCES;
	opened = kzalloc(sizeof(*opened), GFP_KERNEL_ACCOUNT);
	if (!opened)
		return -ENOMEM;
	opened->file = own;
	mutex_init(&opened->lock);
	file->private_data = opened;
	return 0;
}

static int release_file(__always_unused struct inode *inode, struct file *file)
{
	struct open_file *opened = file->private_data;

	kvfree(opened->value.text);
	kfree(opened);
	return 0;
}

/* A handler cannot enlarge the buffer, so it has room for a report over every array. */
static u32 default_size(void)
{
	return min_t(u64, SP_LEAST_FILE_SIZE + BYTES_PER_ELEMENT * sp_element_count(), SP_MOST_FILE_SIZE);
}

static int fill(struct open_file *opened)
{
	struct sp_request_text *value = &opened->value;

	kvfree(value->text);
	opened->is_filled = false;
	value->size = sp_stated_size(opened->file) ?: default_size();
	value->text = kvmalloc(value->size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!value->text)
		return -ENOMEM;
	value->length = 0;
	opened->is_filled = sp_serve_file(opened->file, false, value);
	return opened->is_filled ? 0 : -EIO;
}

static ssize_t read_file(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	struct open_file *opened = file->private_data;
	ssize_t result;

	if (mutex_lock_killable(&opened->lock))
		return -EINTR;
	result = *position && opened->is_filled ? 0 : fill(opened);
	if (!result)
		result = simple_read_from_buffer(buffer, size, position, opened->value.text,
						 opened->value.length);
	mutex_unlock(&opened->lock);
	return result;
}

/* Takes as much as a string holds. The writer comes back with the rest. */
static ssize_t write_file(struct file *file, const char __user *buffer, size_t size,
			  __always_unused loff_t *position)
{
	struct open_file *opened = file->private_data;
	struct sp_request_text value = { .length = min_t(size_t, size, sp_script.max_string - 1) };
	bool served;

	if (!size)
		return 0;
	value.text = memdup_user(buffer, value.length);
	if (IS_ERR(value.text))
		return PTR_ERR(value.text);
	served = sp_serve_file(opened->file, true, &value);
	kfree(value.text);
	return served ? (ssize_t)value.length : -EIO;
}

static const struct sp_proc_ops operations = {
	.SP_PROC(open) = open_file,
	.SP_PROC(release) = release_file,
	.SP_PROC(read) = read_file,
	.SP_PROC(write) = write_file,
	.SP_PROC_SEEK = default_llseek,
};

/* The kernel warns if a directory is made twice, so modules take turns, by a lock that all can see. */
static bool ensure_shared_directory(void)
{
	struct path path;
	int error;

	kernel_param_lock(NULL);
	error = kern_path("/proc/" SHARED_DIRECTORY, LOOKUP_DIRECTORY, &path);
	if (!error)
		path_put(&path);
	else if (error == -ENOENT && proc_mkdir(SHARED_DIRECTORY, NULL))
		error = 0;
	kernel_param_unlock(NULL);
	return !error || sp_refuse(-error, "cannot make /proc/" SHARED_DIRECTORY);
}

static void disarm(void)
{
	proc_remove(directory);
}

static bool arm(void)
{
	char name[sizeof(SHARED_DIRECTORY "/") + MODULE_NAME_LEN];
	bool made;

	if (!ensure_shared_directory())
		return false;
	snprintf(name, sizeof(name), SHARED_DIRECTORY "/%s", THIS_MODULE->name);
	directory = proc_mkdir(name, NULL);
	made = directory;
	for (const char *const *path = sp_file_directories; made && *path; path++)
		made = proc_mkdir(*path, directory);
	for (const struct sp_file *file = sp_files; made && file < sp_files + sp_file_count; file++)
		/* Without S_IFREG, procfs would take a mode of 0 for 0444. */
		made = proc_create_data(file->path, S_IFREG | file->mode, directory, &operations,
					(void *)file);
	if (!made)
		disarm();
	return made || sp_refuse(ENOMEM, "cannot make the script's files in /proc/%s",
				 SP_STRING(sp_c_string(name)));
}

const struct sp_family sp_file_family = { .arm = arm, .disarm = disarm };
