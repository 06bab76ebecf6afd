#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runner/files/file_identity.h"
#include "runner/manifest.h"
#include "runner/output/code_mappings.h"
#include "runner/output/output.h"
#include "runner/output/output_parts.h"
#include "runner/report.h"

#define RING_SIZE (256 << 10)
#define LONGEST_LINE 8192
#define MOST_GENERATORS 1024

struct mapping {
	u32 pid;
	u64 time, start, end, offset, inode;
	const char *path;
};

/* The records of perf_event_open(2) that are asked for. Each ends with its time. */
union change {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		u32 pid, tid;
		u64 start, size, offset;
		u32 device[2];
		u64 inode, generation;
		u32 protection, flags;
		char path[];
	} mapping;
	struct {
		struct perf_event_header header;
		u32 pid, parent;
	} task;
	char bytes[1 << 16];
};

static struct perf_event_mmap_page **rings;
static struct pollfd *descriptors;
static u32 ring_count;

/* The processes that have anonymous code. Each one's root is held, since it may end first. */
static struct generator {
	u32 pid, own_pid;
	int root;
} generators[MOST_GENERATORS];
static u32 generator_count;

static __attribute__((format(printf, 1, 2))) void write_line(const char *format, ...)
{
	char line[LONGEST_LINE];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line) - 1, format, arguments);
	va_end(arguments);
	length = strcspn(line, "\n");
	strcpy(line + length++, "\n");
	write_in_style(&(struct entry){ ENTRY_TEXT, runner_origin(), { { .string = { line, length } } } });
}

static FILE *open_in_proc(u32 pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return fopen(path, "re");
}

/* The last of NSpid is what the process takes for its own ID. */
static u32 own_pid_of(u32 pid)
{
	FILE *status = open_in_proc(pid, "status");
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "NSpid:", 6))
			pid = atoi(strrchr(line, '\t') ?: line + 6);
	if (status)
		fclose(status);
	return pid;
}

static void note_generator(u32 pid)
{
	char root[32];

	for (u32 i = 0; i < generator_count; i++)
		if (generators[i].pid == pid)
			return;
	if (generator_count == MOST_GENERATORS)
		return;
	snprintf(root, sizeof(root), "/proc/%u/root", pid);
	generators[generator_count] = (struct generator){ pid, own_pid_of(pid), AT_FDCWD };
	/* A descriptor for each of many would leave the runner none. */
	if (generators[generator_count].own_pid != pid)
		generators[generator_count].root = open(root, O_PATH | O_CLOEXEC);
	generator_count++;
}

/* Any user can put a link or a FIFO there. */
static FILE *open_names_of(const struct generator *process)
{
	char path[64];
	struct stat status;
	int directory, file;

	directory = openat(process->root, process->root == AT_FDCWD ? "/tmp" : "tmp", O_PATH | O_CLOEXEC);
	snprintf(path, sizeof(path), "perf-%u.map", process->own_pid);
	file = openat(directory, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	close(directory);
	if (!fstat(file, &status) && S_ISREG(status.st_mode))
		return fdopen(file, "r");
	close(file);
	return NULL;
}

void write_generated_names(void)
{
	lock_output();
	write_mapping_changes();
	ring_count = 0;
	for (u32 i = 0; i < generator_count; i++) {
		FILE *names = open_names_of(&generators[i]);
		char line[LONGEST_LINE];
		u64 start, size;
		int name;

		while (names && fgets(line, sizeof(line), names))
			if (sscanf(line, "%llx %llx %n", &start, &size, &name) == 2)
				write_line("name %x %llx %llx %s", generators[i].pid, start, size, line + name);
		if (names)
			fclose(names);
	}
	unlock_output();
}

/* The process may have gone, or have another file by that name than the runner has. */
static int open_mapped_file(const struct mapping *mapping, struct stat *status)
{
	char paths[3][LONGEST_LINE];

	snprintf(paths[0], LONGEST_LINE, "/proc/%u/map_files/%llx-%llx", mapping->pid, mapping->start,
		 mapping->end);
	snprintf(paths[1], LONGEST_LINE, "/proc/%u/root%s", mapping->pid, mapping->path);
	snprintf(paths[2], LONGEST_LINE, "%s", mapping->path);
	for (u32 i = 0; i < 3; i++)
		if (!stat(paths[i], status) && S_ISREG(status->st_mode) && status->st_ino == mapping->inode)
			return open(paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return -1;
}

static void write_mapping(const struct mapping *mapping)
{
	char build_id[BUILD_ID_TEXT_SIZE] = "";
	struct stat status;
	int file = mapping->inode ? open_mapped_file(mapping, &status) : -1;

	if (file >= 0) {
		read_build_id(file, build_id);
		close(file);
	}
	if (!*build_id && *mapping->path != '[')
		note_generator(mapping->pid);
	write_line("map %x %llx %llx %llx %llx %llx %llx %s %s", mapping->pid, mapping->time,
		   mapping->start, mapping->end, mapping->offset, mapping->inode,
		   file >= 0 ? (u64)status.st_size : 0, *build_id ? build_id : "-", mapping->path);
}

static void write_present_mappings(u32 pid)
{
	FILE *maps = open_in_proc(pid, "maps");
	struct mapping mapping = { .pid = pid };
	char line[LONGEST_LINE], permissions[5];
	int path;

	while (maps && fgets(line, sizeof(line), maps)) {
		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%llx-%llx %4s %llx %*s %llu %n", &mapping.start, &mapping.end,
			   permissions, &mapping.offset, &mapping.inode, &path) < 5 ||
		    permissions[2] != 'x')
			continue;
		mapping.path = line + path;
		write_mapping(&mapping);
	}
	if (maps)
		fclose(maps);
}

static void write_change(const union change *change)
{
	u64 time;

	memcpy(&time, change->bytes + change->header.size - sizeof(time), sizeof(time));
	if (change->header.type == PERF_RECORD_MMAP2)
		write_mapping(&(struct mapping){
			change->mapping.pid, time, change->mapping.start,
			change->mapping.start + change->mapping.size, change->mapping.offset,
			change->mapping.inode, change->mapping.path });
	else if (change->header.type == PERF_RECORD_FORK && change->task.pid != change->task.parent)
		write_line("fork %x %llx %x", change->task.pid, time, change->task.parent);
	else if (change->header.type == PERF_RECORD_COMM && change->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		write_line("exec %x %llx", change->task.pid, time);
	else if (change->header.type == PERF_RECORD_LOST)
		write_line("unseen %llx", time);
}

static void copy_from_ring(const struct perf_event_mmap_page *ring, void *to, size_t size)
{
	const char *data = (const char *)ring + getpagesize();
	size_t at = ring->data_tail % RING_SIZE, first = size < RING_SIZE - at ? size : RING_SIZE - at;

	memcpy(to, data + at, first);
	memcpy((char *)to + first, data, size - first);
}

void write_mapping_changes(void)
{
	static union change change;

	for (u32 i = 0; i < ring_count; i++) {
		/* Only the low half, since a 32-bit processor may have no atomic load of both. */
		u32 head = __atomic_load_n((u32 *)&rings[i]->data_head, __ATOMIC_ACQUIRE);

		while ((u32)rings[i]->data_tail != head) {
			copy_from_ring(rings[i], &change, sizeof(change.header));
			copy_from_ring(rings[i], &change, change.header.size);
			__sync_synchronize();
			rings[i]->data_tail += change.header.size;
			write_change(&change);
		}
	}
}

/* A short-lived process's files can be opened only while it lives. */
static void *await_changes(sp_unused void *nothing)
{
	for (u32 count = ring_count; count;) {
		poll(descriptors, count, -1);
		lock_output();
		write_mapping_changes();
		count = ring_count;
		unlock_output();
	}
	return NULL;
}

static void open_ring(int cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .size = sizeof(attributes),
		.mmap = true, .mmap2 = true, .comm = true, .comm_exec = true, .task = true,
		.sample_id_all = true, .sample_type = PERF_SAMPLE_TIME,
		.use_clockid = true, .clockid = CLOCK_MONOTONIC,
		.watermark = true, .wakeup_watermark = 1,
	};
	int event = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	void *ring = mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (ring == MAP_FAILED)
		return;
	descriptors[ring_count] = (struct pollfd){ event, POLLIN, 0 };
	rings[ring_count++] = ring;
}

void follow_code_mappings(void)
{
	int cpus = sysconf(_SC_NPROCESSORS_CONF);
	struct dirent *entry;
	pthread_t thread;
	DIR *processes;

	if (!manifest.follows_code)
		return;
	rings = grow(NULL, cpus * sizeof(*rings));
	descriptors = grow(NULL, cpus * sizeof(*descriptors));
	for (int cpu = 0; cpu < cpus; cpu++)
		open_ring(cpu);
	if (!ring_count || pthread_create(&thread, NULL, await_changes, NULL))
		report_warning("cannot follow what programs map from now on (%m), so their stacks are "
			       "cut in any file that -d does not name");
	processes = opendir("/proc");
	while (processes && (entry = readdir(processes)))
		if (atoi(entry->d_name))
			write_present_mappings(atoi(entry->d_name));
	if (processes)
		closedir(processes);
}
