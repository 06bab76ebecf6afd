/* Probes the return addresses that handlers ask for, in whatever file: see bpf/calls/return_addresses.h. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf/calls/return_protocol.h"
#include "core/sites/return_address.h"
#include "loader/attach/attach.h"
#include "loader/events.h"
#include "loader/user/file_guard.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/perf/perf_events.h"
#include "loader/attach/sites.h"
#include "loader/tasks/task_requests.h"
#include "loader/words.h"
#include "runner/report.h"

struct place {
	u64 offset;
	u64 site;
	u64 level;
	enum sp_placing placing;
};

struct caller_file {
	dev_t device;
	ino_t inode;
	struct file_guard *guard;	/* NULL once it has been overwritten */
	void *places;			/* a tree of search.h */
	struct caller_file *next;
};

static struct caller_file *files;

/* -1 where the kernel writes no breakpoints, as in generated code. */
static int open_mapped_file(const struct sp_return_request *request, u64 *offset)
{
	unsigned long long start, end, at;
	char path[96], access[5];
	int descriptor = -1;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%u/maps", request->process);
	if (!(maps = fopen(path, "re")))
		return -1;
	while (fscanf(maps, "%llx-%llx %4s %llx%*[^\n]", &start, &end, access, &at) == 4) {
		if (request->address < start || request->address >= end || strcmp(access + 1, "-xp"))
			continue;
		snprintf(path, sizeof(path), "/proc/%u/map_files/%llx-%llx", request->process, start, end);
		descriptor = open(path, O_RDONLY | O_CLOEXEC);
		*offset = request->address - start + at;
		break;
	}
	fclose(maps);
	return descriptor;
}

static void forget_places(void *data)
{
	struct caller_file *file = data;

	tdestroy(file->places, free);
	file->places = file->guard = NULL;
}

static struct caller_file *guarded(int descriptor)
{
	struct caller_file *file = files;
	struct stat status = { 0 };

	fstat(descriptor, &status);
	while (file && (file->inode != status.st_ino || file->device != status.st_dev))
		file = file->next;
	if (!file) {
		file = grow(NULL, sizeof(*file));
		*file = (struct caller_file){ status.st_dev, status.st_ino, .next = files };
		files = file;
	}
	if (!file->guard)
		file->guard = guard_file(descriptor, forget_places, file);
	return file;
}

/* The kernel wants the same from every probe on an instruction, and this may be a mark's. */
static u64 semaphore_at(u64 offset)
{
	for (u32 i = 0; i < sp_uprobe_site_count; i++)
		if (sp_uprobe_sites[i].file_offset == offset && sp_uprobe_sites[i].semaphore)
			return sp_uprobe_sites[i].semaphore;
	return 0;
}

static enum sp_placing probe(const struct place *place, int descriptor, struct file_guard *guard)
{
	const struct sp_return_site *site = sp_return_sites;
	u8 code[SP_CODE_AROUND];
	int detour = -1, event;

	while (site < sp_return_sites + sp_return_site_count - 1 && (u32)site->cookie != place->site)
		site++;
	if (pread(descriptor, code, sizeof(code), place->offset - SP_CODE_BEFORE) == sizeof(code))
		detour = sp_return_detour(sp_loader.machine, place->offset, code);
	if (detour < 0)
		return SP_REFUSED;
	event = open_uprobe(descriptor, place->offset + detour, semaphore_at(place->offset + detour));
	if (guard_probe(guard, attach_with_cookie(event, site->program, site->cookie)) < 0)
		return SP_REFUSED;
	return SP_PLACED + detour;
}

static int by_identity(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct place, placing));
}

static enum sp_placing place_in(int descriptor, struct place wanted)
{
	struct caller_file *file = guarded(descriptor);
	struct place **known = tfind(&wanted, &file->places, by_identity);

	if (known)
		return (*known)->placing;
	wanted.placing = probe(&wanted, descriptor, file->guard);
	tsearch(memcpy(grow(NULL, sizeof(wanted)), &wanted, sizeof(wanted)), &file->places, by_identity);
	return wanted.placing;
}

static void answer(const struct sp_bpf_batch *batch)
{
	const struct sp_return_request *request = &((const struct sp_return_batch *)batch)->request;
	struct place wanted = { .site = request->site, .level = request->level };
	int descriptor = sp_session.running && has_global_pids() ? open_mapped_file(request, &wanted.offset) : -1;
	u32 placing = SP_REFUSED;

	if (descriptor >= 0) {
		lock_guards();
		placing = place_in(descriptor, wanted);
		unlock_guards();
		close(descriptor);
	}
	bpf_map_update_elem(map_named("sp_return_addresses"), request, &placing, BPF_ANY);
	write_word(SP_WORD_RUNNER_IS_LATE, false);
}

static bool arm(void)
{
	take_return_address = answer;
	return true;
}

static void report_unseen_returns(void)
{
	struct bpf_map *map = find_map("sp_unseen");
	struct sp_unseen_returns *shares = grow(NULL, lookup_size(map)), all = { 0 };

	read_entry(bpf_map__fd(map), 0, shares);
	for (u32 cpu = 0; cpu < possible_cpus(); cpu++) {
		all.count += shares[cpu].count;
		all.site = shares[cpu].count > 0 ? shares[cpu].site : all.site;
	}
	free(shares);
	if (all.count > 0)
		report_warning(SP_UNSEEN_RETURNS, all.count, sp_script.sites[all.site].function,
			       sp_loader.waits_in_uprobes ? "" : " in time; a module waits for that");
}

const struct sp_family sp_bpf_return_address_family = { .arm = arm, .disarm = report_unseen_returns };
