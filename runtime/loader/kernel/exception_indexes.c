/* Most kernels list no symbols of data, so an index is known by its contents. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "core/memory/memory.h"
#include "loader/events.h"
#include "loader/kernel/exception_indexes.h"
#include "loader/kernel/kernel_symbols.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "runner/report.h"

#define MODULE_INDEXES "/sys/module/*/sections/.ARM.exidx*"
/* The smallest kernel has thousands of entries, and no other data has this many in order. */
#define SEARCH_STEP 8192
#define ENTRIES_AS_PROOF 16

/* The start of the code that an entry covers, or 0 if these bytes are no entry. */
static u64 code_of(u64 entry)
{
	u32 offset;

	if (!sp_copy_memory(&event_context, SP_KERNEL, &offset, entry, sizeof(offset)) || offset >> 31)
		return 0;
	return (u32)(entry + ((s32)(offset << 1) >> 1));
}

/* Whether the index, as far as it is known, goes on to that entry. */
static bool can_hold(const struct sp_bpf_index *index, u64 entry)
{
	u64 code = code_of(entry);

	return code >= index->start && code < index->end;
}

/* How many entries it goes on for, after the one at `entry`, in the direction of `step`. */
static u32 reach_from(const struct sp_bpf_index *index, u64 entry, s64 step)
{
	u32 reached = 0, stride = 1;

	for (; can_hold(index, entry + step * (reached + stride)); stride *= 2)
		reached += stride;
	while (stride /= 2)
		if (can_hold(index, entry + step * (reached + stride)))
			reached += stride;
	return reached;
}

static bool is_inside(struct sp_bpf_index index, u64 entry)
{
	for (int i = 0; i < ENTRIES_AS_PROOF; i++, entry += SP_INDEX_ENTRY_SIZE) {
		if (!can_hold(&index, entry))
			return false;
		index.start = code_of(entry) + 1;
	}
	return true;
}

/* It is at the end of the read-only data, before the code that is freed after booting. */
static struct sp_bpf_index index_of_kernel(void)
{
	u32 size;
	struct sp_bpf_index index = { kernel_symbol("_stext", &size), kernel_symbol("_etext", &size), 0, 0 };
	u64 entry = kernel_symbol("_sinittext", &size) & -SP_INDEX_ENTRY_SIZE;

	while (entry > index.end && !is_inside(index, entry))
		entry -= SEARCH_STEP;
	if (entry <= index.end)
		die("cannot find this kernel's exception index, so BPF cannot unwind its stack; "
		    "use --runtime=kernel");
	index.entries = entry - reach_from(&index, entry, -SP_INDEX_ENTRY_SIZE) * SP_INDEX_ENTRY_SIZE;
	index.count = 1 + reach_from(&index, index.entries, SP_INDEX_ENTRY_SIZE);
	return index;
}

/* 0 if the address is in no module. */
static u64 end_of_module_at(u64 address)
{
	struct kernel_images images = kernel_images();

	for (const struct sp_image *each = images.items; each < images.items + images.count; each++) {
		u32 last = each->symbol_count - 1;
		u64 end = each->base + each->symbol_starts[last] + each->symbols[last].size;

		if (address >= each->base && address < end)
			return strcmp(each->path, "kernel") ? end : 0;
	}
	return 0;
}

/* A module has one for each section of code. Its size is not told, so it ends where its order does. */
static struct sp_bpf_index index_in(const char *path)
{
	struct sp_bpf_index index = { 0 };
	u64 last;

	if (strstr(path, ".init") || !read_number_file(&index.entries, "%s", path))
		return index;
	index.start = last = code_of(index.entries);
	index.end = end_of_module_at(index.start);
	for (u64 code; (code = code_of(index.entries + index.count * SP_INDEX_ENTRY_SIZE)) >= last &&
		       code < index.end; last = code)
		index.count++;
	return index;
}

static int by_start(const void *left, const void *right)
{
	const struct sp_bpf_index *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static glob_t module_indexes;

u32 most_exception_indexes(void)
{
	u32 size;

	if (sp_loader.machine != SP_MACHINE_ARM || !kernel_symbol("__aeabi_unwind_cpp_pr0", &size))
		return 0;
	glob(MODULE_INDEXES, GLOB_NOSORT, NULL, &module_indexes);
	return 1 + module_indexes.gl_pathc;
}

u32 find_exception_indexes(struct sp_bpf_index *found)
{
	u32 count = 0;

	found[count++] = index_of_kernel();
	for (size_t i = 0; i < module_indexes.gl_pathc; i++) {
		found[count] = index_in(module_indexes.gl_pathv[i]);
		count += found[count].count > 0;
	}
	qsort(found, count, sizeof(*found), by_start);
	return count;
}
