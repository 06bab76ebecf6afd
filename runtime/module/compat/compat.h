/* Every difference between kernels. features.h is made from the target's headers and exports. */
#ifndef SP_COMPAT_H
#define SP_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/proc_fs.h>
#include <linux/uaccess.h>

#include "features.h"

/* By 7.3, kernel.h no longer brings this in. */
#if SP_HAVE_HEX_HEADER
#include <linux/hex.h>
#endif

/* Since 5.6, procfs has operations of its own. */
#if SP_HAVE_PROC_OPS
#define sp_proc_ops proc_ops
#define SP_PROC(operation) proc_##operation
#define SP_PROC_IOCTL proc_ioctl
#define SP_PROC_SEEK proc_lseek
#else
#define sp_proc_ops file_operations
#define SP_PROC(operation) operation
#define SP_PROC_IOCTL unlocked_ioctl
#define SP_PROC_SEEK llseek
#endif

/* 5.17 renamed this. */
#if !SP_HAVE_PDE_DATA
#define pde_data PDE_DATA
#endif

/* hrtimer_init() went in 6.15. */
#if !SP_HAVE_HRTIMER_SETUP
#define hrtimer_setup(timer, callback, clock, mode) do {	\
	hrtimer_init(timer, clock, mode);			\
	(timer)->function = callback;				\
} while (0)
#endif

/* 5.8 renamed these, and wrapped the lock of an address space. */
#if !SP_HAVE_COPY_NOFAULT
#define get_user_pages_fast_only __get_user_pages_fast
#define mmap_read_lock(mm) down_read(&(mm)->mmap_sem)
#define mmap_read_trylock(mm) down_read_trylock(&(mm)->mmap_sem)
#define mmap_write_lock(mm) down_write(&(mm)->mmap_sem)
#define mmap_write_unlock(mm) up_write(&(mm)->mmap_sem)
#define mmap_assert_write_locked(mm) lockdep_assert_held(&(mm)->mmap_sem)
#define mmap_read_unlock(mm) up_read(&(mm)->mmap_sem)
#define pmd_off(mm, address) pmd_offset(pud_offset(pgd_offset(mm, address), address), address)
#define copy_from_kernel_nofault probe_kernel_read
#define copy_from_user_nofault probe_kernel_read
#define copy_to_user_nofault probe_kernel_write
#endif

/* copy_to_kernel_nofault() is not exported. Architectures traded set_fs() for a macro from 5.10 on. */
static inline bool sp_store_in_kernel(void *address, u64 value, u32 size)
{
	bool stored = false;

	pagefault_disable();
#if defined(__put_kernel_nofault) && !defined(KERNEL_DS)
	if (size == 1)
		__put_kernel_nofault(address, &value, u8, fault);
	else if (size == 2)
		__put_kernel_nofault(address, &value, u16, fault);
	else if (size == 4)
		__put_kernel_nofault(address, &value, u32, fault);
	else
		__put_kernel_nofault(address, &value, u64, fault);
	stored = true;
fault:
#else
	{
		mm_segment_t old = get_fs();

		set_fs(KERNEL_DS);
		stored = !__copy_to_user_inatomic((void __user *)address, &value, min(size, 8U));
		set_fs(old);
	}
#endif
	pagefault_enable();
	return stored;
}

/* The caller holds the mmap lock. 5.9 took the task from the parameters, and 6.5 the areas. */
static inline long sp_get_remote_page(struct mm_struct *mm, unsigned long address, int flags,
				      struct page **page)
{
#if SP_HAVE_REMOTE_PAGES_TASK
	return get_user_pages_remote(NULL, mm, address, 1, flags, page, NULL, NULL);
#elif SP_HAVE_REMOTE_PAGES_AREAS
	return get_user_pages_remote(mm, address, 1, flags, page, NULL, NULL);
#else
	return get_user_pages_remote(mm, address, 1, flags, page, NULL);
#endif
}

/* Since 5.11, an instance may outlive its kretprobe. */
#if !SP_HAVE_GET_KRETPROBE
#define get_kretprobe(instance) ((instance)->rp)
#endif

/* 5.8 renamed these too. */
#if !SP_HAVE_KTHREAD_USE_MM
#define kthread_use_mm use_mm
#define kthread_unuse_mm unuse_mm
#endif

#if defined(CONFIG_ARM) && !defined(CONFIG_VDSO)
#define sp_vdso_of(mm) 0UL
#else
#define sp_vdso_of(mm) ((unsigned long)(mm)->context.vdso)
#endif

/* By 7.3, arm64's native system calls take their first argument from the copy made at entry. */
#if SP_HAVE_ARGUMENT_IN_ORIG_X0
#define sp_pass_first_argument(registers) ((registers)->orig_x0 = (registers)->regs[0])
#else
#define sp_pass_first_argument(registers) do { } while (0)
#endif

/* 7.3 warns of work on the queue that this one replaces. */
#if !SP_HAVE_DEFAULT_WORKQUEUE
#define system_dfl_wq system_unbound_wq
#endif

#if SP_HAVE_UNSIZED_TRACE_PUTS
#define sp_trace_puts(text, length) __trace_puts(_THIS_IP_, text)
#else
#define sp_trace_puts(text, length) __trace_puts(_THIS_IP_, text, length)
#endif

/* By 7.3, the flags of a mapping are a structure. */
#if SP_HAVE_VMA_FLAGS_TYPE
#define SP_NO_VMA_FLAGS ((vma_flags_t){ })
#else
#define SP_NO_VMA_FLAGS 0
#endif

/* 6.6 hid the member behind this. */
#if !SP_HAVE_INODE_GET_CTIME
#define inode_get_ctime(inode) ((inode)->i_ctime)
#endif

/* 6.16 gave sched_process_exit a last parameter. */
#if SP_HAVE_EXIT_GROUP_DEAD
#define SP_EXIT_GROUP_DEAD , __always_unused bool group_dead
#else
#define SP_EXIT_GROUP_DEAD
#endif

/* 5.18 gave sched_switch one. */
#if SP_HAVE_SWITCH_STATE
#define SP_SWITCH_STATE , __always_unused unsigned int state
#else
#define SP_SWITCH_STATE
#endif

/* 6.13 gave uprobe handlers a last parameter. */
#if SP_HAVE_UPROBE_COOKIE
#define SP_UPROBE_COOKIE , __always_unused __u64 *cookie
#else
#define SP_UPROBE_COOKIE
#endif

/* 6.12 took one away from filters. */
#if SP_HAVE_UPROBE_FILTER_CONTEXT
#define SP_UPROBE_FILTER_CONTEXT __always_unused enum uprobe_filter_ctx context,
#else
#define SP_UPROBE_FILTER_CONTEXT
#endif

#endif
