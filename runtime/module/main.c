/* The module's life, and its control file. Loading it arms nothing: see protocol.h. */
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "module/compat/compat.h"
#include "module/control.h"
#include "module/event.h"
#include "module/growth.h"
#include "module/owners.h"
#include "module/user/probed_files.h"
#include "module/ring.h"
#include "module/protocol.h"

#define MAX_SETTING_SIZE (1 << 17)

static enum { UNUSED, CONFIGURING, TRYING, STARTED, OVER } state;
static DEFINE_MUTEX(state_lock);
static struct proc_dir_entry *control_file;
static bool runner_is_leaving;

bool sp_arming_is_cut_short(void)
{
	return READ_ONCE(runner_is_leaving) || fatal_signal_pending(current);
}

/* probed_files.c overrides these. It is linked only into a script that has a use for files. */
bool __weak sp_attach_file(u32 number, u32 descriptor, u64 identity_size, bool *is_new)
{
	return true;
}

bool __weak sp_detach_file(u32 number, u32 descriptor)
{
	return true;
}

void __weak sp_destroy_probed_files(void)
{
}

bool __weak sp_try_trap(u32 address, u64 *count)
{
	return sp_refuse(0, "this module has no probes in 32-bit ARM code; name one that has");
}

static bool add_file(const struct sp_request *request)
{
	static u32 count;
	bool is_new;

	return sp_attach_file(count++, request->arguments[0], request->arguments[1], &is_new);
}

static bool attach_file(struct sp_request *request)
{
	u64 file = request->arguments[0];
	bool is_new = false;
	bool done = sp_attach_file(upper_32_bits(file), file, request->arguments[1], &is_new);

	request->arguments[0] = is_new;
	return done;
}

static bool set(u64 user_name, u64 user_value)
{
	char *name = strndup_user(u64_to_user_ptr(user_name), MAX_SETTING_SIZE);
	char *value = strndup_user(u64_to_user_ptr(user_value), MAX_SETTING_SIZE);
	int error = PTR_ERR_OR_ZERO(name) ?: PTR_ERR_OR_ZERO(value);
	bool done = error ? sp_refuse(-error, "cannot read a setting") : sp_configure(name, value);

	if (!IS_ERR(name))
		kfree(name);
	if (!IS_ERR(value))
		kfree(value);
	return done;
}

/* The runner may be in a PID namespace, while scripts see the kernel's own numbers. */
static s64 global_pid(s64 local)
{
	s64 global;

	rcu_read_lock();
	global = local ? pid_nr(find_vpid(local)) : 0;
	rcu_read_unlock();
	return global ?: local;
}

static void run_phases(void (*phases)(struct sp_context *c))
{
	sp_phase_context.stack_floor = (unsigned long)__builtin_frame_address(0) - THREAD_SIZE / 2;
	phases(&sp_phase_context);
}

static bool start(u64 buffer_size)
{
	state = OVER;
	sp_session.target = global_pid(sp_session.target);
	sp_session.runner = current->tgid;
	sp_prepare_growth();
	if (!sp_create_globals(nr_cpu_ids) || !sp_create_contexts() ||
	    !sp_create_rings(buffer_size) || !sp_arm()) {
		sp_close_rings();
		return false;
	}
	state = STARTED;
	run_phases(sp_begin);
	return true;
}

static void stop(struct sp_tally *tally)
{
	state = OVER;
	sp_disarm();
	run_phases(sp_end);
	sp_warn_of_stand_ins();
	sp_close_rings();

	*tally = (struct sp_tally){
		.errors = sp_session.errors,
		.skipped = sp_session.skipped,
		.dropped = sp_dropped_records(),
	};
	sp_count_losses(tally);
}

static bool take_input(u64 user_bytes, u64 count)
{
	char bytes[SP_INPUT_SIZE];

	if (count > sizeof(bytes) || copy_from_user(bytes, u64_to_user_ptr(user_bytes), count))
		return sp_refuse(EFAULT, "cannot read the input");
	sp_session.take_input(bytes, count);
	return true;
}

static bool obey(unsigned int command, struct sp_request *request)
{
	if (command == SP_SET && state == CONFIGURING)
		return set(request->arguments[0], request->arguments[1]);
	if (command == SP_ADD_FILE && state == CONFIGURING)
		return add_file(request);
	if (command == SP_START && state == CONFIGURING)
		return start(request->arguments[0]);
	if (command == SP_TRY_TRAP && (state == CONFIGURING || state == TRYING)) {
		state = TRYING;
		return sp_try_trap(request->arguments[0], &request->arguments[0]);
	}
	if (command == SP_INPUT && state == STARTED && sp_session.take_input)
		return take_input(request->arguments[0], request->arguments[1]);
	if (command == SP_ATTACH_FILE && state == STARTED)
		return attach_file(request);
	if (command == SP_DETACH_FILE && state == STARTED)
		return sp_detach_file(upper_32_bits(request->arguments[0]), request->arguments[0]);
	if (command != SP_STOP || state != STARTED)
		return sp_refuse(EINVAL, "the module did not expect this command");
	stop(&request->tally);
	return true;
}

static sp_cold long control_ioctl(__always_unused struct file *file, unsigned int command,
			  unsigned long argument)
{
	static struct sp_request request;
	void __user *user_request = (void __user *)argument;
	long error = -EFAULT;

	if (mutex_lock_killable(&state_lock))
		return -EINTR;
	if (!copy_from_user(&request, user_request, sizeof(request))) {
		request.refusal[0] = '\0';
		if (!obey(command, &request)) {
			memcpy(request.refusal, sp_session.refusal, sizeof(request.refusal));
			request.refusal_errno = sp_session.refusal_errno;
		}
		if (!copy_to_user(user_request, &request, sizeof(request)))
			error = 0;
	}
	mutex_unlock(&state_lock);
	return error;
}

static ssize_t control_read(__always_unused struct file *file, char __user *buffer, size_t size,
			    __always_unused loff_t *position)
{
	static DEFINE_MUTEX(reader_lock);
	ssize_t result;

	if (!mutex_trylock(&reader_lock))
		return -EBUSY;
	result = sp_read_rings(buffer, size);
	mutex_unlock(&reader_lock);
	return result;
}

static ssize_t control_write(__always_unused struct file *file,
			     __always_unused const char __user *buffer, size_t size,
			     __always_unused loff_t *position)
{
	WRITE_ONCE(runner_is_leaving, true);
	return size;
}

static __poll_t control_poll(struct file *file, poll_table *table)
{
	poll_wait(file, &sp_waiters, table);
	return READ_ONCE(sp_session.stopping) ? EPOLLPRI : 0;
}

static sp_cold int control_open(struct inode *inode, struct file *file)
{
	int error = -EBUSY;

	if (!capable(CAP_SYS_MODULE))
		return -EPERM;
	mutex_lock(&state_lock);
	if (state == UNUSED && try_module_get(THIS_MODULE)) {
		state = CONFIGURING;
		/* With this, a write would wait for a read that is waiting for output. */
		file->f_mode &= ~FMODE_ATOMIC_POS;
		error = nonseekable_open(inode, file);
	}
	mutex_unlock(&state_lock);
	return error;
}

static sp_cold int control_release(__always_unused struct inode *inode, __always_unused struct file *file)
{
	mutex_lock(&state_lock);
	state = OVER;
	sp_disarm();
	mutex_unlock(&state_lock);
	/* Unloading cannot overtake us: proc_remove() waits for this function to return. */
	module_put(THIS_MODULE);
	return 0;
}

static const struct sp_proc_ops control_operations = {
	.SP_PROC(open) = control_open,
	.SP_PROC(release) = control_release,
	.SP_PROC(read) = control_read,
	.SP_PROC(write) = control_write,
	.SP_PROC(poll) = control_poll,
	.SP_PROC_IOCTL = control_ioctl,
#ifdef CONFIG_COMPAT
	.SP_PROC(compat_ioctl) = control_ioctl,
#endif
};

static int __init stapy_init(void)
{
	char name[sizeof(SP_CONTROL_PREFIX) + MODULE_NAME_LEN];

	if (!sp_note_owners())
		return -EINTR;
	snprintf(name, sizeof(name), SP_CONTROL_PREFIX "%s", THIS_MODULE->name);
	control_file = proc_create(name, 0600, NULL, &control_operations);
	return control_file ? 0 : -ENOMEM;
}

static void __exit stapy_exit(void)
{
	proc_remove(control_file);
	for (u32 i = 0; i < sp_script.family_count; i++)
		if (sp_script.families[i]->unload)
			sp_script.families[i]->unload();
	sp_stop_growth();
	sp_destroy_rings();
	sp_destroy_contexts();
	sp_destroy_globals();
	sp_destroy_probed_files();
}

module_init(stapy_init);
module_exit(stapy_exit);
MODULE_DESCRIPTION("A script translated by stapy");
MODULE_LICENSE("GPL");
