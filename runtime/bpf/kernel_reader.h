/* How native handlers see the kernel: a program that the runner sets off, and what it is asked. */
#ifndef SP_BPF_KERNEL_READER_H
#define SP_BPF_KERNEL_READER_H

#include "core/types.h"

#define SP_MOST_QUERIED_BYTES 64

/* As a size: the answer is what the kernel knows the runner's mapping at that address by. */
#define SP_QUERY_IDENTITY 0x10000

/* The one entry of the map sp_kernel_query. The runner may lengthen it, for tables of its own. */
struct sp_kernel_query {
	u64 thread;	/* if not 0, the program ignores any other that sets it off */
	u64 address;
	u64 size;
	u64 scratch;	/* for SP_QUERY_IDENTITY to work in */

	s64 error;
	u64 own_address;
	u64 task;
	u64 jiffies;
	char bytes[SP_MOST_QUERIED_BYTES];
};

#ifdef __bpf__

#include "bpf/kernel.h"

SP_MAP(sp_kernel_query, SP_ARRAY, 4, sizeof(struct sp_kernel_query), 1);

sp_section("raw_tracepoint") int sp_answer(sp_unused void *context)
{
	u32 first = 0;
	struct sp_kernel_query *query = bpf_map_lookup_elem(&sp_kernel_query, &first);
	u64 size;

	if (!query || (query->thread && query->thread != (u32)bpf_get_current_pid_tgid()))
		return 0;
	size = query->size;
	if (size <= SP_MOST_QUERIED_BYTES)
		query->error = bpf_probe_read_kernel(query->bytes, size, query->address);
#ifdef SP_BPF_MAPPINGS_H
	if (size == SP_QUERY_IDENTITY)
		*(u64 *)query->bytes = sp_identity_at(query->address, query->scratch);
#endif
	query->own_address = (u64)query;
	query->task = bpf_get_current_task();
#if SP_HAS_CALLS
	query->jiffies = bpf_jiffies64();
#endif
	return 0;
}

#endif
#endif
