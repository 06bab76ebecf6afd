/*
 * The kernel shows each new mapping to uprobe_mmap(), but a kprobe there cannot sleep, and
 * task_work_add() is not exported. The last fput() of a file does what is wanted, though: it has the
 * task call that file's release() on its way back to user space. So some files are kept for that.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "module/arch/arch.h"
#include "module/user/load_hook.h"
#include "module/user/probed_files.h"

#ifdef CONFIG_KPROBES

/* One is in use from a task's kprobe to the end of its system call. */
#define SPARE_COUNT 256

static struct file *spares[SPARE_COUNT];
static DEFINE_MUTEX(lock);
static void (*callback)(void);	/* NULL while the hook is stopped */

static int on_release(struct inode *inode, struct file *file);

static const struct file_operations operations = { .owner = THIS_MODULE, .release = on_release };

static void refill(struct file **slot)
{
	struct file *spare = anon_inode_getfile("[stapy]", &operations, slot, O_RDONLY);

	if (!IS_ERR(spare))
		smp_store_release(slot, spare);
}

static int on_release(__always_unused struct inode *inode, struct file *file)
{
	mutex_lock(&lock);
	if (callback) {
		refill(file->private_data);
		if (current->mm && !(current->flags & PF_KTHREAD))
			callback();
	}
	mutex_unlock(&lock);
	return 0;
}

static bool release_spare(struct file **slot)
{
	struct file *spare = xchg(slot, NULL);

	if (spare)
		fput(spare);
	return spare;
}

static int on_mapping(__always_unused struct kprobe *probe, struct pt_regs *registers)
{
	struct vm_area_struct *area = (void *)sp_entry_first_argument(registers);

	if (!area->vm_file || (area->vm_flags & (VM_WRITE | VM_SHARED)) != VM_WRITE ||
	    sp_probed_file_number(file_inode(area->vm_file), U32_MAX) < 0)
		return 0;
	for (u32 i = 0; i < SPARE_COUNT && !release_spare(&spares[i]); i++)
		;
	return 0;
}

static struct kprobe probe = { .symbol_name = "uprobe_mmap", .pre_handler = on_mapping };

bool sp_start_load_hook(void (*on_load)(void))
{
	if (callback || register_kprobe(&probe))
		return callback;
	mutex_lock(&lock);
	callback = on_load;
	for (u32 i = 0; i < SPARE_COUNT; i++)
		refill(&spares[i]);
	mutex_unlock(&lock);
	return true;
}

void sp_stop_load_hook(void)
{
	if (!callback)
		return;
	unregister_kprobe(&probe);
	mutex_lock(&lock);
	callback = NULL;
	mutex_unlock(&lock);
	for (u32 i = 0; i < SPARE_COUNT; i++)
		release_spare(&spares[i]);
}

#else

bool sp_start_load_hook(__always_unused void (*on_load)(void))
{
	return false;
}

void sp_stop_load_hook(void)
{
}

#endif
