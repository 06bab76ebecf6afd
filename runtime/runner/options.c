#define _GNU_SOURCE
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runner/options.h"
#include "runner/report.h"

#define MAX_BUFFER_MEGABYTES 1024
#define MAX_FILE_MEGABYTES 1000000
#define MAX_FILE_COUNT 100000

static const char *const usage =
	"Usage: %s%s [OPTION]... [NAME=VALUE]...\n%s"
	"Runs a script that stapy has built, until it calls exit() or is interrupted.\n"
	"\n"
	"  -c CMD       run CMD, and stop when it ends\n"
	"  -x PID       make PID the target()\n"
	"  -o FILE      write the script's output to FILE, which may have strftime's %%\n"
	"  -S MB[,N]    to FILE.0, FILE.1... of MB megabytes each, and keep only the last N\n"
	"  -F           detach, as a flight recorder; without a file, keep the output in memory\n"
	"  -s MB        buffer this many megabytes of output per CPU, and keep as many for -F\n"
	"  --record FILE         write binary records in place of text, for 'stapy replay'\n"
	"  --output-format json  write one object a line, with time, CPU, probe and values\n"
	"  -v           show the log of the BPF verifier, should it reject the script\n"
	"  -w           show no warnings\n"
	"  NAME=VALUE   set a global, an array's size (NAME.size) or a limit such as MAXACTION;\n"
	"               -G and -D may stand before it\n"
	"\n"
	"In place of a run, for the flight recorders that keep their output in memory:\n"
	"  -A NAME      print the newest output, and follow it\n"
	"  --dump NAME  print the newest output\n"
	"  --stop NAME  end the run, print the newest output, and forget it\n"
	"  --recorders  list them\n";

static const char *const more_usage =
	"       stapyrun [--key PUBLIC.KEY] [--runtime kernel|bpf] PACK SCRIPT [OPTION]...\n"
	"       stapyrun [--key PUBLIC.KEY] PACK     list what the pack has for this machine\n"
	"       stapyrun --check [MODULE.ko]         try what probes need of this machine\n";

enum { OPERAND = 1, KEY = 256, RUNTIME, CHECK, RECORD, OUTPUT_FORMAT, DUMP, STOP, RECORDERS };

static long number_for(int option, long most)
{
	char *end;
	long value = strtol(optarg, &end, 10);

	if (*end || value < 1 || value > most)
		die("-%c takes a number from 1 to %ld, not '%s'", option, most, optarg);
	return value;
}

static void set_rotation(struct options *options)
{
	char *end;
	bool has_count;

	options->file_megabytes = strtol(optarg, &end, 10);
	has_count = *end == ',';
	options->file_count = has_count ? strtol(end + 1, &end, 10) : 0;
	if (*end || options->file_megabytes < 1 || options->file_megabytes > MAX_FILE_MEGABYTES ||
	    options->file_count < has_count || options->file_count > MAX_FILE_COUNT)
		die("-S takes megabytes from 1 to %d, and perhaps a comma and a count of files from "
		    "1 to %d, not '%s'", MAX_FILE_MEGABYTES, MAX_FILE_COUNT, optarg);
}

/* Takes the options that say what becomes of the output. */
static bool take_output_option(struct options *options, int option)
{
	switch (option) {
	case 'o':
		options->output = optarg;
		return true;
	case 'S':
		set_rotation(options);
		return true;
	case 'F':
		options->detaches = true;
		return true;
	case RECORD:
		options->recording = optarg;
		return true;
	case OUTPUT_FORMAT:
		options->writes_json = !strcmp(optarg, "json");
		if (!options->writes_json && strcmp(optarg, "text"))
			die("--output-format is text or json, not '%s'", optarg);
		return true;
	}
	if (option != 'A' && (option < DUMP || option > RECORDERS))
		return false;
	options->flight_command = option == 'A' ? ATTACH_TO_RECORDER : DUMP_RECORDER + option - DUMP;
	options->recorder = optarg;
	return true;
}

static bool is_standard_stream(const char *path)
{
	return path && (!strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/fd/1") ||
			!strcmp(path, "/dev/stderr") || !strcmp(path, "/dev/fd/2"));
}

static void check_output_options(const struct options *options)
{
	if (options->detaches && is_standard_stream(options->recording ?: options->output))
		die("-F leaves the standard streams behind; name a file, or none and then use -A");
	if (options->recording && (options->output || options->writes_json))
		die("--record writes no text or JSON; give -o or --output-format to 'stapy replay'");
	if (options->file_megabytes && !options->output && !options->recording)
		die("-S is about files; add -o FILE or --record FILE");
	if (options->flight_command && (options->module || options->output || options->recording ||
					options->writes_json || options->detaches))
		die("-A, --dump, --stop and --recorders stand alone; see --help");
}

static void add_setting(struct options *options, char *setting)
{
	if (!strchr(setting, '=') || *setting == '.')
		die("'%s' is neither an option nor NAME=VALUE; see --help", setting);
	options->settings = grow(options->settings, ++options->setting_count * sizeof(char *));
	options->settings[options->setting_count - 1] = setting;
}

/* Takes what only stapyrun understands: which file and script to run. */
static bool take_choice(struct options *options, int option)
{
	if (option == KEY)
		options->public_key = optarg;
	else if (option == RUNTIME)
		options->runtime = optarg;
	else if (option == CHECK)
		options->checks_machine = true;
	else if (option == OPERAND && !options->module)
		options->module = optarg;
	else if (option == OPERAND && !options->script && !strchr(optarg, '='))
		options->script = optarg;
	else
		return false;
	return true;
}

struct options parse_options(int argc, char **argv, bool takes_module)
{
	static const struct option long_options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "key", required_argument, NULL, KEY },
		{ "runtime", required_argument, NULL, RUNTIME },
		{ "check", no_argument, NULL, CHECK },
		{ "record", required_argument, NULL, RECORD },
		{ "output-format", required_argument, NULL, OUTPUT_FORMAT },
		{ "dump", required_argument, NULL, DUMP },
		{ "stop", required_argument, NULL, STOP },
		{ "recorders", no_argument, NULL, RECORDERS },
		{ 0 }
	};
	struct options options = { .passed_on = grow(NULL, (argc + 1) * sizeof(char *)) };
	int option, passed = 1;

	options.passed_on[0] = argv[0];
	for (int first = optind;
	     (option = getopt_long(argc, argv, "-:c:x:o:s:S:A:G:D:Fvwh", long_options, NULL)) != -1;
	     first = optind) {
		if (takes_module && take_choice(&options, option))
			continue;
		while (first < optind)
			options.passed_on[passed++] = argv[first++];
		if (take_output_option(&options, option))
			continue;

		switch (option) {
		case 'c':
			options.command = optarg;
			break;
		case 'x':
			options.target = number_for(option, INT_MAX);
			break;
		case 's':
			options.buffer_megabytes = number_for(option, MAX_BUFFER_MEGABYTES);
			break;
		case 'v':
			options.is_verbose = true;
			break;
		case 'w':
			warnings_are_muted = true;
			break;
		case 'h':
			printf(usage, program_invocation_short_name, takes_module ? " MODULE.ko" : "",
			       takes_module ? more_usage : "");
			exit(EXIT_SUCCESS);
		case ':':
			die("%s needs a value; see --help", argv[optind - 1]);
		case KEY:
		case RUNTIME:
		case CHECK:
			die("only stapyrun takes --key, --runtime and --check; see --help");
		case '?':
			die("there is no option '%s'; see --help", argv[optind - 1]);
		default:
			add_setting(&options, optarg);
		}
	}
	options.passed_on[passed] = NULL;

	check_output_options(&options);
	if (takes_module && !options.module && !options.checks_machine && !options.flight_command)
		die("no module was named; build one with 'stapy -p4 -m NAME', and see --help");
	if (options.command && options.target)
		die("-c and -x both choose the target; give only one of them");
	if (options.target && kill(options.target, 0) && errno == ESRCH)
		die("there is no process %ld; give -x the ID of a running process", options.target);
	return options;
}
