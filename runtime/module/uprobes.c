/* Probes on the instructions of programs and libraries, and on their functions' returns. */
#include "module/compat_uprobes.h"
#include "module/arch.h"
#include "module/calls.h"
#include "module/event.h"
#include "module/probed_files.h"
#include "module/sites.h"
#include "module/target_set.h"
#include "module/thumb.h"
#include "core/buffer.h"
#include "core/platform.h"

struct user_probe {
	struct sp_uprobe uprobe;
	const struct sp_user_site *site;
	struct sp_probed_file *file;
	struct pid *process;
};

/* By site: that of process(PID), or NULL. */
static struct pid **processes;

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
	const struct sp_user_object *executable = probe->site->executable;

	return sp_is_chosen(probe->process, current) &&
	       (!executable ||
		sp_is_probed_file(executable - sp_user_objects, sp_executable_of(current->mm)));
}

/* Other processes get no breakpoint, and so pay nothing. */
static bool wants_breakpoint(struct uprobe_consumer *consumer,
			     SP_UPROBE_FILTER_CONTEXT struct mm_struct *mm)
{
	const struct user_probe *probe = probe_of(consumer);

	return (!(probe->process || sp_session.target) || sp_may_be_chosen(probe->process, mm)) &&
	       sp_contents_are_same(&probe->file->contents);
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
		.may_sleep = true,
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

static bool place(struct user_probe *probe, const struct sp_user_site *site,
		  struct sp_probed_file *file)
{
	struct sp_uprobe *uprobe = &probe->uprobe;
	int error = 0;

	probe->site = site;
	probe->file = file;
	probe->process = processes[site - sp_user_sites];
	uprobe->consumer.filter = wants_breakpoint;
	uprobe->inode = file->inode;
	uprobe->offset = site->file_offset;
	uprobe->counter_offset = site->counter_offset;
	if (site->role == SP_CALL_AND_RETURN) {
		uprobe->consumer.handler = site->entry.handler ? on_call : NULL;
		uprobe->consumer.ret_handler = on_return;
	} else {
		uprobe->consumer.handler = site->role == SP_HIT ? on_hit :
					   site->role == SP_CALL ? on_call : on_exit;
	}

	sp_note_instruction(&file->contents, site->file_offset);
	if (site->role == SP_CALL_AND_RETURN)
		error = sp_guard_thumb_returns(uprobe);
	if (!error)
		error = sp_register_uprobe(uprobe);
	return !error || sp_refuse(-error, "the kernel refused a probe at address %#x of %s; "
					   "check that the file is on a local file system, and that no "
					   "other tracer probes that place with another semaphore",
				   SP_NUMBER(site->address),
				   SP_STRING(sp_c_string(sp_user_objects[site->object].path)));
}

static bool place_in(struct sp_probed_file *file)
{
	u32 count = 0;

	for (u32 i = 0; i < sp_user_site_count; i++)
		count += sp_user_sites[i].object == file->number;
	if (!count)
		return true;
	file->probes = sp_platform_allocate(count * sizeof(*file->probes));
	if (!file->probes)
		return sp_refuse(ENOMEM, "cannot allocate the user-space probes");

	/* The kernel calls the newest consumer first, and probes should run in the script's order. */
	for (u32 i = sp_user_site_count; i--;)
		if (sp_user_sites[i].object == file->number &&
		    !place(&file->probes[file->probe_count++], &sp_user_sites[i], file))
			return false;
	return true;
}

static void remove_from(struct sp_probed_file *file)
{
	if (!file->probes)
		return;
	while (file->probe_count)
		sp_unregister_uprobe(&file->probes[--file->probe_count].uprobe);
	sp_wait_for_uprobes();
	sp_platform_free(file->probes);
	file->probes = NULL;
}

static struct sp_file_client client = { .attach = place_in, .detach = remove_from };

static void disarm(void)
{
	sp_remove_file_client(&client);
	for (u32 i = 0; processes && i < sp_user_site_count; i++)
		put_pid(processes[i]);
	sp_retire_thumb_guards();
	sp_destroy_calls();
	sp_platform_free(processes);
}

static bool arm(void)
{
	u32 saved_size = 0;
	bool armed;

	processes = sp_platform_allocate(sp_user_site_count * sizeof(*processes));
	armed = processes || sp_refuse(ENOMEM, "cannot allocate the user-space probes");
	for (u32 i = 0; armed && i < sp_user_site_count; i++) {
		saved_size = max(saved_size, sp_user_sites[i].entry.size);
		armed = sp_hold_process(sp_user_sites[i].pid, &processes[i]);
	}
	armed = armed && (!saved_size || sp_create_calls(saved_size)) && sp_add_file_client(&client);
	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_uprobe_family = { .arm = arm, .disarm = disarm };
