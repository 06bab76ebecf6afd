/* The `bpf` runtime. All that it holds in the kernel is held by descriptors, and goes with it. */
#include <sys/resource.h>
#include <sys/stat.h>

#include "loader/attach/attach.h"
#include "loader/events.h"
#include "loader/user/file_probes.h"
#include "loader/kernel/kernel_image.h"
#include "loader/loader.h"
#include "loader/verifier_log.h"
#include "loader/handler_counts.h"
#include "runner/backend.h"
#include "runner/leftovers.h"
#include "runner/module/checks.h"
#include "runner/output/output.h"
#include "runner/files/probed_file.h"
#include "runner/report.h"
#include "runner/user/platform.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU

const bool backend_takes_module = false;

/* Handlers know processes by the IDs of the first namespace, which cannot be seen from another. */
static void check_namespace(const struct options *options)
{
	bool has_target = options->command || options->target;
	struct stat own;

	if (!sp_attachment_count || (!has_target && !sp_loader.asks_for_runner))
		return;
	if (!stat("/proc/self/ns/pid", &own) && own.st_ino != FIRST_PID_NAMESPACE)
		die("in a PID namespace, BPF cannot tell which process is %s; run the script outside "
		    "the namespace, or use --runtime=kernel", has_target ? "the target" : "the runner");
}

void backend_check(const struct options *options)
{
	read_manifest("this program", sp_manifest, sp_manifest_size);
	shows_verifier_log = options->is_verbose;
	if (!sp_loader.is_portable)
		check_kernel("this program");
	check_namespace(options);
	find_kernel_image();
	open_probed_files(options->target);
}

/* Each site takes descriptors. The command of -c is forked by now, and keeps its own limit. */
static void allow_many_descriptors(void)
{
	/* The default of fs.nr_open. Only root may go beyond its hard limit, often 4,096. */
	static const struct rlimit most = { 1 << 20, 1 << 20 };
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		return;
	if (files.rlim_max < most.rlim_max && !setrlimit(RLIMIT_NOFILE, &most))
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

void backend_load(void)
{
	remove_leftovers();
	allow_many_descriptors();
	note_probed_files();
	prepare_user_context();
}

void backend_set(const char *name, const char *value)
{
	require(sp_configure(name, value));
}

void backend_start(const struct options *options)
{
	wanted_buffer_size = (u64)options->buffer_megabytes << 20;
	require(sp_create_globals(1) && sp_create_context(&user_context, 0) && sp_arm());
	sp_begin(&user_context);
	follow_probed_files(&loader_file_backend);
}

bool backend_wait(int signals)
{
	struct pollfd waited[] = { { signals, POLLIN, 0 }, { records_descriptor, POLLIN, 0 } };

	while (!waited[0].revents) {
		u64 wait_ns = tend_events();
		u64 tick_ns = run_due_timers && !sp_session.stopping ? run_due_timers() : WAIT_FOR_EVER;

		flush_output();
		if (sp_session.stopping)
			return true;
		wait_for(waited, 2, tick_ns < wait_ns ? tick_ns : wait_ns);
	}
	return false;
}

struct sp_tally backend_stop(void)
{
	if (finish_timers)
		finish_timers();
	sp_request_stop();
	sp_disarm();
	sp_end(&user_context);
	flush_output();
	stop_following_files();
	if (sp_attachment_count)
		report_stand_ins();
	event_losses.errors += sp_session.errors;
	return event_losses;
}
