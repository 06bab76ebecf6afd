/*
 * While a system call reads a map, the kernel runs no program of a kprobe or a perf event on that
 * CPU. So the scratch areas are mapped, on the kernels that can map the script's words.
 */
#include <errno.h>
#include <sys/mman.h>

#include "loader/scratch.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "runner/report.h"

static struct bpf_map *areas;

void size_scratch(void)
{
	areas = find_map("sp_scratch_map");
	/* The last is for identity_of_mapping(). */
	resize_map("sp_scratch_map", possible_cpus() + !!find_map("sp_identities"));
	if (areas && find_map(".bss"))
		bpf_map__set_map_flags(areas, MAP_IS_MAPPABLE);
}

bool scratch_is_mapped(void)
{
	return bpf_map__map_flags(areas) & MAP_IS_MAPPABLE;
}

const volatile struct sp_bpf_scratch *read_scratch(u32 cpu)
{
	static char *bytes;
	size_t size;

	if (!areas || cpu >= possible_cpus())
		return NULL;
	size = (bpf_map__value_size(areas) + 7) & ~7UL;
	if (!scratch_is_mapped()) {
		bytes = bytes ?: grow(NULL, size);
		read_entry(bpf_map__fd(areas), cpu, bytes);
		return (void *)bytes;
	}
	bytes = bytes ?: mmap(NULL, size * possible_cpus(), PROT_READ, MAP_SHARED,
			      bpf_map__fd(areas), 0);
	if (bytes == MAP_FAILED)
		die("cannot map the handlers' counts: %m; %s", advice_for(errno));
	return (void *)(bytes + cpu * size);
}

u64 count_runs(enum sp_program_kind kind)
{
	u64 count = 0;

	for_each_scratch(scratch)
		count += scratch->runs[kind].served + scratch->runs[kind].refused;
	return count;
}
