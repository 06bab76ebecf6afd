/* The parts of the kernel's BPF interface that handlers use. Its numbers never change. */
#ifndef SP_BPF_KERNEL_H
#define SP_BPF_KERNEL_H

#include "core/dialect.h"

#define sp_noinline __attribute__((__noinline__))
#define sp_section(name) __attribute__((__section__(name), __used__))
#define sp_barrier() __asm__ __volatile__("" ::: "memory")

enum sp_map_type {
	SP_HASH = 1,
	SP_ARRAY = 2,
	SP_PERF_EVENT_ARRAY = 4,
	SP_PERCPU_HASH = 5,
	SP_PERCPU_ARRAY = 6,
	SP_LRU_HASH = 9,
	SP_ARRAY_OF_MAPS = 12,
	SP_HASH_OF_MAPS = 13,
	SP_RING_BUFFER = 27,
};

/* libbpf reads each number from the BTF of its member. */
#define SP_MAP(name, kind, key_bytes, value_bytes, entries)	\
	struct {						\
		int (*type)[kind];				\
		int (*key_size)[key_bytes];			\
		int (*value_size)[value_bytes];			\
		int (*max_entries)[entries];			\
	} name sp_section(".maps")

#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_EXIST 2
#define BPF_F_CURRENT_CPU 0xffffffffULL
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0
#define SP_E2BIG 7

/* Errors are declared as ints, because not every kernel extends their sign. */
#define SP_HELPER(number, result, name, ...) \
	sp_unused static result (*const bpf_##name)(__VA_ARGS__) = (void *)number

SP_HELPER(1, void *, map_lookup_elem, void *map, const void *key);
SP_HELPER(2, int, map_update_elem, void *map, const void *key, const void *value, u64 flags);
SP_HELPER(3, int, map_delete_elem, void *map, const void *key);
SP_HELPER(5, u64, ktime_get_ns, void);
SP_HELPER(7, u64, get_prandom_u32, void);
SP_HELPER(8, u64, get_smp_processor_id, void);
SP_HELPER(14, u64, get_current_pid_tgid, void);
SP_HELPER(15, u64, get_current_uid_gid, void);
SP_HELPER(16, int, get_current_comm, void *to, u64 size);
SP_HELPER(25, int, perf_event_output, void *context, void *map, u64 flags, void *data, u64 size);
SP_HELPER(35, u64, get_current_task, void);
SP_HELPER(118, u64, jiffies64, void);
SP_HELPER(130, int, ringbuf_output, void *map, void *data, u64 size, u64 flags);
SP_HELPER(134, u64, ringbuf_query, void *map, u64 what);
SP_HELPER(148, int, copy_from_user, void *to, u64 size, u64 from);
SP_HELPER(158, void *, get_current_task_btf, void);
SP_HELPER(175, u64, task_pt_regs, void *task);
SP_HELPER(164, int, for_each_map_elem, void *map, void *visit, void *argument, u64 flags);
SP_HELPER(174, u64, get_attach_cookie, void *context);
SP_HELPER(181, int, loop, u64 count, void *step, void *argument, u64 flags);
SP_HELPER(191, int, copy_from_user_task, void *to, u64 size, u64 from, void *task, u64 flags);

#if SP_HAS_SPLIT_READS
SP_HELPER(112, int, probe_read_user, void *to, u64 size, u64 from);
SP_HELPER(113, int, probe_read_kernel, void *to, u64 size, u64 from);
SP_HELPER(114, int, probe_read_user_str, void *to, u64 size, u64 from);
SP_HELPER(115, int, probe_read_kernel_str, void *to, u64 size, u64 from);
#else
SP_HELPER(4, int, probe_read_user, void *to, u64 size, u64 from);
SP_HELPER(4, int, probe_read_kernel, void *to, u64 size, u64 from);
SP_HELPER(45, int, probe_read_user_str, void *to, u64 size, u64 from);
SP_HELPER(45, int, probe_read_kernel_str, void *to, u64 size, u64 from);
#endif

/* Tracing helpers are only for programs that declare this. */
char sp_license[] sp_section("license") = "GPL";

#endif
