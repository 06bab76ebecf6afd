/*
 * Fails one allocation or registration: the one that brings `countdown` to zero. It counts what a
 * script's module asks of the kernel, and the system calls that load and attach BPF. For arm64.
 */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/sched.h>

static int countdown;
module_param(countdown, int, 0600);

static char victim[KSYM_NAME_LEN];
module_param_string(victim, victim, sizeof(victim), 0400);

static struct trap {
	const char *function;
	long failure;
	bool is_system_call;
	struct kprobe kprobe;
} traps[] = {
	{ "kvmalloc_node" },
	{ "krealloc" },
	{ "kmalloc_trace" },
	{ "__alloc_percpu" },
	{ "proc_create" },
	{ "proc_create_data" },
	{ "proc_mkdir" },
	{ "strndup_user", -ENOMEM },
	{ "register_kprobe", -ENOMEM },
	{ "register_kretprobe", -ENOMEM },
	{ "uprobe_register_refctr", -ENOMEM },
	{ "tracepoint_probe_register", -ENOMEM },
	{ "register_module_notifier", -ENOMEM },
	{ "perf_event_create_kernel_counter", -ENOMEM },
	{ "__cpuhp_setup_state", -ENOMEM },
	{ "__arm64_sys_bpf", -ENOMEM, true },
	{ "__arm64_sys_perf_event_open", -ENOMEM, true },
};

static bool is_called_by_script(struct pt_regs *registers)
{
	unsigned long address = registers->regs[30];
	char caller[KSYM_SYMBOL_LEN];

	/* With KASLR, modules are in the vmalloc area. */
	if (!is_vmalloc_addr((void *)address) && (address < MODULES_VADDR || address >= MODULES_END))
		return false;
	sprint_symbol(caller, address);
	return strstr(caller, "[stapy");
}

static int on_call(struct kprobe *kprobe, struct pt_regs *registers)
{
	struct trap *trap = container_of(kprobe, struct trap, kprobe);

	if (!countdown || !(trap->is_system_call || is_called_by_script(registers)) || --countdown)
		return 0;
	strscpy(victim, trap->function, sizeof(victim));
	regs_set_return_value(registers, trap->failure);
	instruction_pointer_set(registers, registers->regs[30]);
	return 1;
}

static void remove_traps(void)
{
	for (struct trap *trap = traps; trap < traps + ARRAY_SIZE(traps); trap++)
		if (trap->kprobe.pre_handler)
			unregister_kprobe(&trap->kprobe);
}

static int __init place_traps(void)
{
	for (struct trap *trap = traps; trap < traps + ARRAY_SIZE(traps); trap++) {
		int error;

		trap->kprobe = (struct kprobe){ .symbol_name = trap->function, .pre_handler = on_call };
		error = register_kprobe(&trap->kprobe);
		if (error) {
			pr_err("saboteur: cannot probe %s: %d\n", trap->function, error);
			trap->kprobe.pre_handler = NULL;
			remove_traps();
			return error;
		}
	}
	return 0;
}

module_init(place_traps);
module_exit(remove_traps);
MODULE_DESCRIPTION("Makes the start of a stapy script fail");
MODULE_LICENSE("GPL");
