#include <linux/mm.h>
#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#include "core/values/buffer.h"
#include "module/compat/compat.h"
#include "module/machine.h"

void sp_module_name(sp_unused struct sp_context *c, struct sp_buffer *name)
{
	sp_assign(name, sp_c_string(THIS_MODULE->name));
}

s64 sp_stack_size(sp_unused struct sp_context *c)
{
	return THREAD_SIZE;
}

s64 sp_stack_used(struct sp_context *c)
{
	struct pt_regs *registers = c->registers;
	unsigned long top = (unsigned long)__builtin_frame_address(0);
	unsigned long left;

	if (registers && !user_mode(registers))
		top = kernel_stack_pointer(registers);
	left = top - (unsigned long)task_stack_page(current);
	return left <= THREAD_SIZE ? (s64)(THREAD_SIZE - left) : -1;
}

#ifdef CONFIG_NUMA
s64 sp_node_of(sp_unused struct sp_context *c, s64 address)
{
	unsigned long at = address;
	struct page *page;
	int node;

	if (at >= TASK_SIZE)
		return virt_addr_valid((void *)at) ? page_to_nid(virt_to_page((void *)at)) : -1;
	if (!current->mm || get_user_pages_fast_only(at & PAGE_MASK, 1, 0, &page) != 1)
		return -1;
	node = page_to_nid(page);
	put_page(page);
	return node;
}
#endif
