/* process.syscall and process.syscall.return. */
#include "module/events/syscall_frame.h"
#include "module/tasks/task_table.h"
#include "module/events/tracepoints.h"

/* In the order of translator/probes/user/tasks.py. */
struct values {
	u64 number;
	u64 arguments[SP_SYSCALL_ARGUMENTS];
	u64 result;
};

static void announce(enum sp_task_event event, struct pt_regs *registers, long number, long result)
{
	struct sp_identity identity;
	struct values values;

	if (!sp_own_identity(&identity))
		return;
	values.number = number;
	values.result = sp_syscall_result(result);
	sp_read_syscall_arguments(registers, values.arguments);
	sp_announce(event, &identity, current, (const u64 *)&values);
}

static void on_enter(sp_unused void *data, struct pt_regs *registers, long number)
{
	announce(SP_TASK_SYSCALL, registers, number, 0);
}

static void on_exit(sp_unused void *data, struct pt_regs *registers, long result)
{
	announce(SP_TASK_SYSCALL_RETURN, registers, sp_returning_syscall(registers), result);
}

static struct sp_hook enter_hook = SP_HOOK(sys_enter, on_enter);
static struct sp_hook exit_hook = SP_HOOK(sys_exit, on_exit);

/* The task finder is disarmed after this, and waits for these hooks with its own. */
static void disarm(void)
{
	sp_detach_hook(&enter_hook);
	sp_detach_hook(&exit_hook);
}

static bool arm(void)
{
	bool armed = (!sp_has_sites(SP_TASK_SYSCALL) || sp_attach_hook(&enter_hook)) &&
		     (!sp_has_sites(SP_TASK_SYSCALL_RETURN) || sp_attach_hook(&exit_hook));

	if (!armed)
		disarm();
	return armed;
}

const struct sp_family sp_task_syscall_family = { .arm = arm, .disarm = disarm };
