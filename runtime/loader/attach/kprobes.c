/* Probes on the instructions of the kernel and of its modules, and on their functions' returns. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/values/buffer.h"
#include "core/session.h"
#include "loader/kernel/kernel_image.h"
#include "loader/attach/kprobe_misses.h"
#include "loader/machine.h"
#include "loader/attach/modules.h"
#include "loader/attach/named_sites.h"
#include "loader/perf/perf_events.h"
#include "loader/attach/sites.h"
#include "runner/report.h"
#include "runner/signals.h"

#define FEW_SITES 64

static u32 placed;

/* Neither a symbol nor an offset if the site is not there to be probed. */
static struct kernel_point point_of(const struct sp_kprobe_site *site)
{
	switch (site->place) {
	case SP_AS_LINKED:
		if (!kernel_bias_is_known)
			return (struct kernel_point){ TEXT_SYMBOL, site->address - sp_loader.text_address };
		return (struct kernel_point){ NULL, site->address + kernel_bias };
	case SP_IN_MODULE:
		return (struct kernel_point){ NULL, address_in_module(site) };
	case SP_BY_SYMBOL:
		return (struct kernel_point){ site->symbol, site->address };
	default:
		return (struct kernel_point){ NULL, site->address };
	}
}

/* Every task that sleeps inside the function holds an instance, so be generous where it is cheap. */
static u32 calls_to_follow(const struct sp_kprobe_site *site)
{
	u32 usual = sp_kprobe_site_count <= FEW_SITES ? 256 : 15;

	if (usual < 6 * possible_cpus())
		usual = 6 * possible_cpus();
	return site->max_active ?: sp_limits.kretactive ?: usual;
}

static void warn_of_refusal(const struct sp_kprobe_site *site)
{
	if (errno == EMFILE || errno == ENFILE || errno == EPERM || errno == EACCES ||
	    errno == ENOMEM)
		die("cannot place a kernel probe: %m; %s", advice_for(errno));
	if (site->symbol && errno == ENOENT)
		report_warning("the running kernel has no function %s, so its probe will not fire",
			       site->symbol);
	else
		report_warning("the kernel refused the probe %s (%m), so it will not fire; "
			       "a module can probe more places than BPF",
			       sp_script.sites[site->attachment->site].point);
}

/*
 * A return probe may take a page for each possible CPU, and any probe in tracefs has several files
 * there. Kernels differ, so this watches the cost.
 */
static bool has_memory_for(const char *what)
{
	static u64 floor;
	u64 available = memory_figure("MemAvailable:");

	if (!floor) {
		u64 half = memory_figure("MemTotal:") / 2;

		floor = available > half + available / 4 ? available - half : available / 4;
	}
	return available >= floor ||
	       sp_refuse(ENOMEM, "the script's kernel probes need too much of this machine's memory; "
			 "probe %s", SP_STRING(sp_c_string(what)));
}

static void place(const struct sp_kprobe_site *site, bool on_return)
{
	struct kernel_point point = point_of(site);
	bool is_saver = site->on_return && !on_return;

	if (!point.symbol && !point.offset)
		return;
	if (attach_kprobe(point, on_return ? calls_to_follow(site) : 0, site->attachment, is_saver))
		placed += !is_saver;
	else if (!site->is_guess || errno != EILSEQ)
		warn_of_refusal(site);
}

/*
 * The probes at one address run newest first. Return probes go in first, so that the others still
 * see the return address that these replace; the others go in last to first, to run in order.
 */
static bool arm(void)
{
	u32 count, entries = 0;
	const struct sp_kprobe_site *sites = with_all_copies(&count), *site = sites;

	find_modules();
	for (; site < sites + count && !is_asked_to_stop(); site++) {
		if (!site->on_return)
			continue;
		if (!has_memory_for("the returns of fewer functions"))
			return false;
		place(site, true);
	}
	while (site-- > sites && !is_asked_to_stop()) {
		if (site->on_return && !site->attachment->entry_program)
			continue;
		if (!(entries++ % FEW_SITES) && !has_memory_for("fewer functions"))
			return false;
		place(site, false);
	}
	return placed || is_asked_to_stop() ||
	       sp_refuse(0, "the kernel took none of the script's kernel probes; "
			    "probe a caller of the function instead");
}

const struct sp_family sp_bpf_kprobe_family = { .arm = arm, .disarm = check_that_modules_stayed };
