#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bpf/kernel_reader.h"
#include "core/syscalls/events.h"
#include "core/memory/memory.h"
#include "core/platform.h"
#include "core/system.h"
#include "loader/kernel/kernel_memory.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "runner/report.h"

#define MAP "sp_kernel_query"
#define PROGRAM "sp_answer"

/* The tables follow it. */
static struct sp_kernel_query *query;
static size_t used = sizeof(*query);

void reserve_kernel_tables(void)
{
	size_t size = sizeof(*query) + sp_loader.table_space;

	if (!find_map(MAP))
		return;
	query = memset(grow(NULL, size), 0, size);
	bpf_map__set_value_size(find_map(MAP), size);
}

/* Before Linux 5.10 a program runs only on an event, so the runner gives itself its own name. */
static void set_off_by_renaming(void)
{
	static int link;
	char name[16];

	link = link ?: bpf_raw_tracepoint_open("task_rename", program_named(PROGRAM));
	if (link < 0)
		die("cannot read the kernel's memory: %m; %s", advice_for(errno));
	query->thread = gettid();
	write_entry(map_named(MAP), 0, query);
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
}

/* The thread that follows the probed files asks too. */
static struct sp_kernel_query query_kernel(u64 address, u32 size)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	LIBBPF_OPTS(bpf_test_run_opts, options);
	struct sp_kernel_query answer;

	pthread_mutex_lock(&lock);
	*query = (struct sp_kernel_query){ .address = address, .size = size,
					   .scratch = possible_cpus() };
	if (sp_loader.has_test_runs)
		write_entry(map_named(MAP), 0, query);
	if (!sp_loader.has_test_runs || bpf_prog_test_run_opts(program_named(PROGRAM), &options))
		set_off_by_renaming();
	read_entry(map_named(MAP), 0, query);
	answer = *query;
	pthread_mutex_unlock(&lock);
	if (!answer.task)
		die("cannot read this kernel's memory from a PID namespace; run the script outside it");
	return answer;
}

static u64 kernel_word(u64 value)
{
	return sp_loader.word_size == 4 ? (u32)value : value;
}

/* As in a module's begin and end probes, user memory is the runner's. */
static bool copy_own(void *to, s64 address, u32 size)
{
	struct iovec local = { to, size }, remote = { (void *)(unsigned long)address, size };

	return (u64)address == (unsigned long)address &&
	       process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool sp_copy_memory(sp_unused struct sp_context *c, enum sp_space space, void *to, s64 address,
		    u32 size)
{
	struct sp_kernel_query answer;

	if (space == SP_USER)
		return copy_own(to, address, size);
	if (sp_loader.word_size == 4 && address != (s32)address && address != (u32)address)
		return false;
	answer = query_kernel(address, size);
	if (answer.error)
		return false;
	memcpy(to, answer.bytes, size);
	return true;
}

u64 identity_of_mapping(const void *address)
{
	u64 identity;

	memcpy(&identity, query_kernel((unsigned long)address, SP_QUERY_IDENTITY).bytes,
	       sizeof(identity));
	return identity;
}

u64 next_kernel_table(void)
{
	return kernel_word(query_kernel(0, 0).own_address) + used;
}

void add_kernel_table(const void *table, size_t size)
{
	memcpy((char *)query + used, table, size);
	used += size;
	write_entry(map_named(MAP), 0, query);
}

SP_DEFINE_READER(task_current, kernel_word(query_kernel(0, 0).task))
SP_DEFINE_READER(any_task, sp_task_current(c))
SP_DEFINE_READER(jiffies, kernel_word(query_kernel(0, 0).jiffies))
SP_DEFINE_READER(hz, sp_loader.hz)
SP_DEFINE_READER(user_word_size, sizeof(long))
SP_DEFINE_READER(syscall_abi, sizeof(long) < sp_loader.word_size)
