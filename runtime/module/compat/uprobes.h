/* Until 6.12 a uprobe is named by its inode and offset; since then, by a handle. */
#ifndef SP_COMPAT_UPROBES_H
#define SP_COMPAT_UPROBES_H

#include <linux/err.h>
#include <linux/fs.h>
#include <linux/ptrace.h>
#include <linux/uprobes.h>

#include "module/compat/compat.h"

struct sp_uprobe {
	struct uprobe_consumer consumer;
	struct inode *inode;
	loff_t offset;
	loff_t counter_offset;	/* every consumer of one instruction must give the same */
	struct uprobe *handle;
	bool is_registered;
};

static inline int sp_register_uprobe(struct sp_uprobe *probe)
{
	int error;

#if SP_HAVE_UPROBE_HANDLE
	probe->handle = uprobe_register(probe->inode, probe->offset, probe->counter_offset,
					&probe->consumer);
	error = PTR_ERR_OR_ZERO(probe->handle);
#elif SP_HAVE_UPROBE_COUNTER
	error = uprobe_register_refctr(probe->inode, probe->offset, probe->counter_offset,
				       &probe->consumer);
#else
	error = uprobe_register(probe->inode, probe->offset, &probe->consumer);
#endif
	probe->is_registered = !error;
	return error;
}

/* Its handlers may go on running until sp_wait_for_uprobes() returns. */
static inline void sp_unregister_uprobe(struct sp_uprobe *probe)
{
	if (!probe->is_registered)
		return;
	probe->is_registered = false;
#if SP_HAVE_UPROBE_HANDLE
	uprobe_unregister_nosync(probe->handle, &probe->consumer);
#else
	uprobe_unregister(probe->inode, probe->offset, &probe->consumer);
#endif
}

static inline void sp_wait_for_uprobes(void)
{
#if SP_HAVE_UPROBE_HANDLE
	uprobe_unregister_sync();
#endif
}

#endif
