/* Probes on the kernel's own instructions, and on its functions' returns. */
#include <linux/sched/task.h>

#include "module/control.h"
#include "module/event.h"
#include "module/probes/kprobe_set.h"

/* ARM's kprobes cannot step the MRC that reads `current`. ftrace keeps that from coming first. */
#if defined(CONFIG_CURRENT_POINTER_IN_TPIDRURO) && !defined(CONFIG_FUNCTION_TRACER)
#define UNSTEPPABLE_ENTRY "; on ARM, some functions can be probed only with CONFIG_FUNCTION_TRACER=y"
#else
#define UNSTEPPABLE_ENTRY ""
#endif

const struct sp_entry_batch *sp_entry_batch;
struct sp_kernel_site *sp_sites_with_copies;
u32 sp_count_with_copies;

static struct sp_kprobe_set probes;

static void disarm(void)
{
	sp_destroy_kprobes(&probes);
}

static void warn_of_refusal(const struct sp_kernel_site *site, unsigned long address, int error)
{
	const char *advice = error == -EINVAL ? UNSTEPPABLE_ENTRY : "";

	if (!site->symbol)
		sp_warn_while_arming("the kernel refused a probe at %pS (%pe), so it will not fire%s",
				     (void *)address, ERR_PTR(error), advice);
	else if (error == -ENOENT)
		sp_warn_while_arming("the running kernel has no function %s, so its probe will not fire",
				     site->symbol);
	else
		sp_warn_while_arming("the kernel refused a probe on %s (%pe), so it will not fire%s",
				     site->symbol, ERR_PTR(error), advice);
}

static bool start_batch(void)
{
	int error = probes.batch ? probes.batch->start() : 0;

	if (!error)
		return true;
	disarm();
	return sp_refuse(-error, "ftrace refused the script's kernel probes; see 'dmesg | tail'");
}

static sp_cold bool arm(void)
{
	unsigned long slide = sp_kernel_anchor ? (unsigned long)&init_task - sp_kernel_anchor : 0;
	const struct sp_kernel_site *site;
	u32 count = sp_sites_with_copies ? sp_count_with_copies : sp_kernel_site_count;
	int error = 0;

	if (!sp_create_kprobes(&probes, sp_sites_with_copies ?: sp_kernel_sites, count)) {
		disarm();
		return sp_refuse(ENOMEM, "the script's kernel probes need too much of this machine's memory; "
					 "probe the returns of fewer functions");
	}
	probes.batch = sp_entry_batch;
	while (!sp_arming_is_cut_short() && (site = sp_next_kprobe(&probes))) {
		unsigned long address = site->address + (site->is_absolute ? 0 : slide);

		error = sp_place_kprobe(&probes, site, address, slide);
		if (error == -ENOMEM) {
			disarm();
			return sp_refuse(ENOMEM, "cannot place the script's kernel probes");
		}
		if (error && !(site->is_guess && error == -EILSEQ))
			warn_of_refusal(site, address, error);
	}
	if (probes.entry_count || probes.return_count || sp_arming_is_cut_short())
		return start_batch();
	disarm();
	return sp_refuse(-error, "the kernel took none of the script's kernel probes; "
				 "probe a caller of the function instead");
}

const struct sp_family sp_kprobe_family = { .arm = arm, .disarm = disarm };
