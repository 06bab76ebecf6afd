#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runner/module/checks.h"
#include "runner/report.h"
#include "stapyrun/pack.h"
#include "stapyrun/pack_contents.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10
#endif

#define LOCKDOWN "/sys/kernel/security/lockdown"

/* How well an artifact suits the machine. A module that will be refused says best why. */
enum fit { UNFIT, REFUSED_MODULE, PORTABLE, BPF, MODULE };

struct machine {
	struct utsname names;
	const char *architecture;
	char build_id[BUILD_ID_TEXT_SIZE];
	bool has_btf, loads_modules, needs_signatures;
};

static bool has(json object, const char *key, const char *text)
{
	return !strcmp(json_text(object, key), text);
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* A switch that the kernel does not have is off. */
static bool is_off(const char *path, const char *off)
{
	struct bytes file = read_file(path);
	bool starts_so = file.size >= strlen(off) && !memcmp(file.data, off, strlen(off));

	free(file.data);
	return starts_so || !file.size;
}

/* A small system may not mount securityfs, and then only its command line tells. */
static bool is_locked_down(void)
{
	static const char *const words[] = { "lockdown=integrity", "lockdown=confidentiality" };
	struct bytes line;
	bool is_so = false;

	if (!access(LOCKDOWN, R_OK))
		return !is_off(LOCKDOWN, "[none]");
	line = read_file("/proc/cmdline");
	for (size_t i = 0; line.data && i < sizeof(words) / sizeof(*words); i++)
		is_so = is_so || memmem(line.data, line.size, words[i], strlen(words[i]));
	free(line.data);
	return is_so;
}

/* To a 32-bit personality, a 64-bit kernel calls itself armv8l or i686. */
static const char *architecture_of(const char *name)
{
	if (starts_with(name, "aarch64") || starts_with(name, "armv8"))
		return "arm64";
	return starts_with(name, "arm") ? "arm" : !strcmp(name, "i686") ? "x86_64" : name;
}

static void examine(struct machine *machine)
{
	uname(&machine->names);
	machine->architecture = architecture_of(machine->names.machine);
	running_build_id(machine->build_id);
	machine->has_btf = !access("/sys/kernel/btf/vmlinux", F_OK);
	machine->loads_modules = is_off("/proc/sys/kernel/modules_disabled", "0");
	machine->needs_signatures = !is_off("/sys/module/module/parameters/sig_enforce", "N") ||
				    is_locked_down();
}

static enum fit fit_of(json artifact, const struct machine *machine, const char *runtime)
{
	bool is_module = has(artifact, "runtime", "kernel");
	bool is_portable = has(artifact, "runtime", "portable");

	if (runtime && !has(artifact, "runtime", runtime) && !(is_portable && !strcmp(runtime, "bpf")))
		return UNFIT;
	if (is_portable)
		return machine->has_btf && has(artifact, "architecture", machine->architecture) ?
			       PORTABLE : UNFIT;
	if (!machine->build_id[0] || !has(artifact, "build_id", machine->build_id))
		return UNFIT;
	if (!is_module)
		return has(artifact, "runtime", "bpf") ? BPF : UNFIT;
	if (!machine->loads_modules || (machine->needs_signatures && !has(artifact, "signed", "true")))
		return REFUSED_MODULE;
	return MODULE;
}

static json choose(const char *script, const struct machine *machine, const char *runtime)
{
	enum fit best_fit = UNFIT;
	json best = JSON_NONE;

	for_each_element(artifact, JSON_ROOT, "artifacts") {
		enum fit fit = has(artifact, "script", script) ? fit_of(artifact, machine, runtime) : UNFIT;

		if (fit > best_fit) {
			best_fit = fit;
			best = artifact;
		}
	}
	return best;
}

/* What an unsigned manifest says must not steer the terminal. */
static const char *shown(json object, const char *key)
{
	const char *text = json_text(object, key);

	for (const char *each = text; *each; each++)
		if (*each < ' ' || *each > '~')
			return "?";
	return text;
}

static void describe(FILE *out, const struct machine *machine)
{
	fprintf(out, "This machine: %s, Linux %s, build-id %s, %s BTF\n", machine->architecture,
		machine->names.release,
		machine->build_id[0] ? machine->build_id : "unknown (is /sys mounted?)",
		machine->has_btf ? "with" : "without");
}

static void list_scripts(FILE *out, const struct machine *machine, const char *runtime)
{
	fprintf(out, "The pack %s %s has:\n", shown(JSON_ROOT, "name"), shown(JSON_ROOT, "version"));
	for_each_element(script, JSON_ROOT, "scripts") {
		json best = choose(json_text(script, "name"), machine, runtime);

		if (best == JSON_NONE)
			fprintf(out, "  %-20s nothing for this machine\n", shown(script, "name"));
		else
			fprintf(out, "  %-20s %s, built for %s\n", shown(script, "name"),
				shown(best, "runtime"), shown(best, "target"));
	}
	describe(out, machine);
}

static void list_artifacts(const char *script)
{
	fprintf(stderr, "The pack has it for:\n");
	for_each_element(artifact, JSON_ROOT, "artifacts") {
		if (!has(artifact, "script", script))
			continue;
		fprintf(stderr, "  %-8s %s: %s, ", shown(artifact, "runtime"), shown(artifact, "target"),
			shown(artifact, "architecture"));
		if (has(artifact, "runtime", "portable"))
			fprintf(stderr, "any kernel with BTF\n");
		else
			fprintf(stderr, "Linux %s, build-id %s\n", shown(artifact, "release"),
				shown(artifact, "build_id"));
	}
}

static _Noreturn void refuse(const struct options *options, const struct machine *machine)
{
	for_each_element(script, JSON_ROOT, "scripts") {
		if (!has(script, "name", options->script))
			continue;
		report_error("%s has no build of '%s' for this kernel%s", options->module,
			     options->script, options->runtime ? " and that --runtime" : "");
		list_artifacts(options->script);
		describe(stderr, machine);
		fprintf(stderr, "Add a target for this kernel to the pack, and build it again.\n");
		exit(EXIT_FAILURE);
	}
	report_error("%s has no script '%s'; name one of these", options->module, options->script);
	list_scripts(stderr, machine, options->runtime);
	exit(EXIT_FAILURE);
}

/* From memory that nobody else has a name for, so that what was checked is what runs. */
static _Noreturn void become(struct bytes program, const struct options *options)
{
	int file = memfd_create("stapyrun", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);

	if (file < 0 && errno == EINVAL)
		file = memfd_create("stapyrun", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (file >= 0 && write(file, program.data, program.size) == (ssize_t)program.size &&
	    !fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK))
		fexecve(file, options->passed_on, environ);
	die("cannot run '%s' from memory: %m; that takes CONFIG_MEMFD_CREATE and a vm.memfd_noexec "
	    "below 2, so try --runtime kernel", options->script);
}

struct bytes module_from_pack(const struct options *options)
{
	const char *runtime = options->runtime;
	struct machine machine;
	struct archive archive;
	struct bytes content;
	json artifact;

	if (runtime && !strcmp(runtime, "auto"))
		runtime = NULL;
	if (runtime && strcmp(runtime, "kernel") && strcmp(runtime, "bpf") &&
	    strcmp(runtime, "portable"))
		die("a pack has no runtime '%s'; choose kernel, bpf, portable or auto", runtime);
	archive = open_pack(options->module, options->public_key);
	examine(&machine);
	if (!options->script) {
		if (options->passed_on[1])
			die("no script was named; 'stapyrun %s' alone lists them", options->module);
		list_scripts(stdout, &machine, runtime);
		exit(EXIT_SUCCESS);
	}

	artifact = choose(options->script, &machine, runtime);
	if (artifact == JSON_NONE)
		refuse(options, &machine);
	content = listed_file(&archive, artifact);
	close(archive.descriptor);
	if (options->is_verbose) {
		fprintf(stderr, "Running %s.\n", shown(artifact, "path"));
		fflush(stderr);
	}
	if (!has(artifact, "runtime", "kernel"))
		become(content, options);
	return content;
}
