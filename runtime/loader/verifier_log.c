#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/verifier_log.h"
#include "runner/manifest.h"
#include "runner/report.h"

/* The verifier quotes the C of each instruction, and generated lines end with their location. */
#define LOCATION_MARK "/* @"
#define START_OF_LOG "': -- BEGIN PROG LOAD LOG"
#define MISSING_MEMBER "failed to resolve CO-RE relocation"

bool shows_verifier_log;

static FILE *collector;
static char *complaints;
static size_t complaints_size;

static int collect(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_WARN ? vfprintf(collector, format, arguments) : 0;
}

void collect_complaints(void)
{
	collector = open_memstream(&complaints, &complaints_size);
	if (!collector)
		die("the runner is out of memory; free some and try again");
	libbpf_set_print(collect);
}

static bool precedes(const char *name, const char *text)
{
	size_t length = name ? strlen(name) : 0;

	return length && length < (size_t)(text - complaints) && *(text - length - 1) == '\'' &&
	       !memcmp(text - length, name, length);
}

/* The last statement that the verifier reached or, if it quotes none, the handler. */
static const char *place_of(const char *log)
{
	u32 location = 0;

	for (u32 i = 0; i < sp_attachment_count; i++)
		if (precedes(sp_attachments[i].program, log) ||
		    precedes(sp_attachments[i].entry_program, log))
			location = sp_attachments[i].location;
	for (; (log = strstr(log, LOCATION_MARK)); log++)
		location = (u32)atoi(log + strlen(LOCATION_MARK)) ?: location;
	if (!location || location > manifest.locations.count)
		return "  in stapy's own code";
	return manifest.locations.items[location - 1].value;
}

/* The complaint goes on as in " <byte_off> [7] struct task_struct___0.state (0:0 @ offset 0)". */
static _Noreturn void die_of_missing_member(const char *complaint, const char *place)
{
	char record[128] = "?", member[128] = "?", *flavour;

	sscanf(complaint, MISSING_MEMBER " <%*[^>]> [%*d] %127[^.].%127s", record, member);
	if ((flavour = strstr(record, "___")))
		*flavour = '\0';
	die("in this kernel, '%s' has no member '%s' like the one that the script reads\n%s\n"
	    "Build the script again for this kernel.", record, member, place);
}

void die_of_rejection(int error)
{
	const char *log, *member;

	fflush(collector);
	if (shows_verifier_log)
		dprintf(message_descriptor, "%s", complaints);
	if (strstr(complaints, "failed to find valid kernel BTF"))
		die(WITHOUT_BTF);
	log = strstr(complaints, START_OF_LOG);
	if (!log)
		die("cannot load the script's BPF: %s; %s", strerror(error), advice_for(error));
	if ((member = strstr(log, MISSING_MEMBER)))
		die_of_missing_member(member, place_of(log));
	die("the kernel's BPF verifier rejected the script\n%s\n"
	    "Simplify that handler, or use --runtime=kernel.%s", place_of(log),
	    shows_verifier_log ? "" : " -v shows the verifier's log.");
}
