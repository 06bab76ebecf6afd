/* Probes on the instructions of programs and libraries, and on their functions' returns. */
#include "module/compat_uprobes.h"
#include "module/arch.h"
#include "module/calls.h"
#include "module/control.h"
#include "module/event.h"
#include "module/sites.h"
#include "module/target_set.h"
#include "module/thumb.h"
#include "core/buffer.h"
#include "core/platform.h"

struct user_probe {
	struct sp_uprobe uprobe;
	const struct sp_user_site *site;
	struct pid *process;
	struct inode *executable;
};

static struct user_probe *probes;

static const struct user_probe *probe_of(struct uprobe_consumer *consumer)
{
	return container_of(consumer, struct user_probe, uprobe.consumer);
}

static const struct sp_user_site *site_of(struct uprobe_consumer *consumer)
{
	return probe_of(consumer)->site;
}

/* Handlers ask too, since a child inherits breakpoints and other tracers place them. */
static bool is_traced(struct uprobe_consumer *consumer)
{
	const struct user_probe *probe = probe_of(consumer);

	return sp_is_chosen(probe->process, current) &&
	       (!probe->executable || probe->executable == sp_executable_of(current->mm));
}

/* Other processes get no breakpoint, and so pay nothing. */
static bool wants_breakpoint(struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	return sp_may_be_chosen(probe_of(consumer)->process, mm);
}

/* `address` is where the site is in this process, which reveals where its object was loaded. */
static struct sp_frame frame_of(const struct sp_user_site *site, struct pt_regs *registers,
				unsigned long address)
{
	bool is_dynamic = sp_user_objects[site->object].kind == SP_DYNAMIC;

	return (struct sp_frame){
		.registers = registers,
		.load_bias = is_dynamic ? address - site->address : 0,
		.in_user_space = true,
	};
}

static int on_hit(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	const struct sp_user_site *site = site_of(consumer);

	if (is_traced(consumer))
		sp_fire(site->site, site->site->handler,
			frame_of(site, registers, instruction_pointer(registers)));
	return 0;
}

static int on_call(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	const struct sp_user_site *site = site_of(consumer);
	struct sp_frame frame = frame_of(site, registers, instruction_pointer(registers));
	struct sp_call *call = is_traced(consumer) ? sp_new_call() : NULL;

	if (!call)
		return 0;
	/* An incomplete call is remembered too, lest its return find an older one. */
	frame.saved = call->saved;
	sp_fire_entry(site->site, &site->entry, frame);
	sp_remember_call(call, (struct sp_call_key){
		site->site, user_stack_pointer(registers) + SP_RETURN_ADDRESS_SIZE, current->pid });
	return 0;
}

/* `stack` is the stack pointer once the function has returned. */
static void fire_return(const struct sp_user_site *site, struct sp_frame frame, unsigned long stack)
{
	struct sp_call *call;

	frame.is_return = true;
	if (!site->entry.handler) {
		sp_fire(site->site, site->site->handler, frame);
		return;
	}

	call = sp_recall((struct sp_call_key){ site->site, stack, current->pid });
	if (!call) {
		sp_count_missed(1);
		return;
	}
	frame.saved = call->saved;
	if (call->saved[0])
		sp_fire(site->site, site->site->handler, frame);
	sp_free_call(call);
}

static int on_return(struct uprobe_consumer *consumer, unsigned long function,
		     struct pt_regs *registers SP_UPROBE_COOKIE)
{
	const struct sp_user_site *site = site_of(consumer);

	if (!sp_return_is_abandoned(registers) && is_traced(consumer))
		fire_return(site, frame_of(site, registers, function), user_stack_pointer(registers));
	return 0;
}

static int on_exit(struct uprobe_consumer *consumer, struct pt_regs *registers SP_UPROBE_COOKIE)
{
	const struct sp_user_site *site = site_of(consumer);
	struct sp_frame frame = frame_of(site, registers, instruction_pointer(registers));

	frame.is_about_to_return = true;
	if (is_traced(consumer))
		fire_return(site, frame, user_stack_pointer(registers) + site->popped + SP_RETURN_ADDRESS_SIZE);
	return 0;
}

static bool place(struct user_probe *probe, const struct sp_user_site *site)
{
	struct sp_uprobe *uprobe = &probe->uprobe;
	int error;

	probe->site = site;
	if (site->executable)
		probe->executable = sp_probed_inode(site->executable - sp_user_objects);
	if (!sp_hold_process(site->pid, &probe->process))
		return false;
	if (probe->process || sp_session.target)
		uprobe->consumer.filter = wants_breakpoint;
	uprobe->inode = sp_probed_inode(site->object);
	uprobe->offset = site->file_offset;
	uprobe->counter_offset = site->counter_offset;
	if (site->role == SP_CALL_AND_RETURN) {
		uprobe->consumer.handler = site->entry.handler ? on_call : NULL;
		uprobe->consumer.ret_handler = on_return;
	} else {
		uprobe->consumer.handler = site->role == SP_HIT ? on_hit :
					   site->role == SP_CALL ? on_call : on_exit;
	}

	error = uprobe->inode ? 0 : -EBADF;
	if (!error && site->role == SP_CALL_AND_RETURN)
		error = sp_guard_thumb_returns(uprobe);
	if (!error)
		error = sp_register_uprobe(uprobe);
	return !error || sp_refuse(-error, "the kernel refused a probe at address %#x of %s; "
					   "check that the file is on a local file system, and that no "
					   "other tracer probes that place with another semaphore",
				   SP_NUMBER(site->address),
				   SP_STRING(sp_c_string(sp_user_objects[site->object].path)));
}

static void disarm(void)
{
	for (u32 i = 0; probes && i < sp_user_site_count; i++)
		sp_unregister_uprobe(&probes[i].uprobe);
	sp_wait_for_uprobes();
	for (u32 i = 0; probes && i < sp_user_site_count; i++)
		put_pid(probes[i].process);
	sp_retire_thumb_guards();
	sp_destroy_calls();
	sp_platform_free(probes);
}

static bool arm(void)
{
	u32 saved_size = 0;
	bool armed;

	for (u32 i = 0; i < sp_user_site_count; i++)
		saved_size = max(saved_size, sp_user_sites[i].entry.size);
	probes = sp_platform_allocate(sp_user_site_count * sizeof(*probes));
	armed = probes || sp_refuse(ENOMEM, "cannot allocate the user-space probes");
	if (armed && saved_size)
		armed = sp_create_calls(saved_size);

	/* The kernel calls the newest consumer first, and probes should run in the script's order. */
	for (u32 i = sp_user_site_count; armed && i--;)
		armed = place(&probes[i], &sp_user_sites[i]);
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_uprobe_family = { .arm = arm, .disarm = disarm };
