#include <errno.h>
#include <string.h>

#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "loader/verifier_log.h"
#include "runner/report.h"
#include "runner/user/platform.h"

/* About what the kernel adds to each element of a hash. */
#define HASH_OVERHEAD 64

struct bpf_object *object;
bool has_sleepable_programs;
u64 memory_taken;

/* Older releases of libbpf do not know these sections. */
static void set_type(struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);
	bool is_uprobe = !strcmp(section, "uprobe.s");

	if (!strcmp(section, "netfilter")) {
		bpf_program__set_type(program, (int)NETFILTER_PROGRAM);
		bpf_program__set_expected_attach_type(program, (int)NETFILTER_ATTACHMENT);
	} else if (is_uprobe || !strcmp(section, "raw_tracepoint.s")) {
		bpf_program__set_type(program, is_uprobe ? BPF_PROG_TYPE_KPROBE : BPF_PROG_TYPE_RAW_TRACEPOINT);
		bpf_program__set_flags(program, PROGRAM_IS_SLEEPABLE);
		has_sleepable_programs = true;
	}
}

void open_object(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "stapy");
	struct bpf_program *program;

	collect_complaints();
	object = bpf_object__open_mem(sp_object, sp_object_end - sp_object, &options);
	if (!object)
		die_of_rejection(errno);
	bpf_object__for_each_program(program, object)
		set_type(program);
}

u64 entry_size(const struct bpf_map *map)
{
	enum bpf_map_type type = bpf_map__type(map);
	bool is_hash = type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH;

	return (lookup_size(map) ?: 1) + (is_hash ? bpf_map__key_size(map) + HASH_OVERHEAD : 0);
}

/* The kernel would fill the machine with a map before it refused one. */
static void check_memory(void)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
		if (!(bpf_map__map_flags(map) & BPF_F_NO_PREALLOC))
			memory_taken += entry_size(map) * bpf_map__max_entries(map);
	if (memory_taken > memory_allowance())
		die("there is not enough memory: the script needs %llu MB, and may have half of the "
		    "machine's; make its arrays or -s smaller", memory_taken >> 20);
}

void load_object(void)
{
	int error;

	check_memory();
	error = -bpf_object__load(object);
	if (error)
		die_of_rejection(error);
}

struct bpf_map *find_map(const char *name)
{
	return name ? bpf_object__find_map_by_name(object, name) : NULL;
}

void resize_map(const char *name, u32 entries)
{
	struct bpf_map *map = find_map(name);

	if (map)
		bpf_map__set_max_entries(map, entries);
}

int map_named(const char *name)
{
	struct bpf_map *map = find_map(name);

	if (!map)
		die("the BPF object has no map %s; build the script again", name);
	return bpf_map__fd(map);
}

int program_named(const char *name)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object, name);

	if (!program)
		die("the BPF object has no program %s; build the script again", name);
	return bpf_program__fd(program);
}

void read_entry(int map, u32 index, void *value)
{
	if (bpf_map_lookup_elem(map, &index, value))
		die("cannot read a BPF map: %m; %s", advice_for(errno));
}

void write_entry(int map, u32 index, const void *value)
{
	if (bpf_map_update_elem(map, &index, value, BPF_ANY))
		die("cannot write to a BPF map: %m; %s", advice_for(errno));
}

size_t lookup_size(const struct bpf_map *map)
{
	enum bpf_map_type type = bpf_map__type(map);
	size_t size = bpf_map__value_size(map);

	if (type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH)
		return ((size + 7) & ~7UL) * possible_cpus();
	return size;
}
