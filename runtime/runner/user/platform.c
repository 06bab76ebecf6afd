/* What handlers need in order to run in the runner's own process, on its one thread. */
#define _GNU_SOURCE
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "core/embedded_calls.h"
#include "core/maps/map.h"
#include "core/output.h"
#include "core/platform.h"
#include "runner/backend.h"
#include "runner/output/output.h"
#include "runner/user/platform.h"

#define NS_PER_SECOND 1000000000
#define MOST_STACK (64UL << 20)

struct sp_context user_context = { .is_phase = true };
const struct sp_origin *borrowed_origin;
u64 (*run_due_timers)(void);
void (*finish_timers)(void);
u64 event_exit_ns;

struct sp_context *sp_current_context(void)
{
	return &user_context;
}

u64 memory_allowance(void)
{
	return (u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
}

void *sp_platform_allocate(u64 size)
{
	return size <= __INT_MAX__ && size <= memory_allowance() ? calloc(1, size ?: 1) : NULL;
}

void sp_platform_free(void *memory)
{
	free(memory);
}

u64 sp_platform_block_size(u32 element_size, u32 padding)
{
	return padding + (u64)SP_INITIAL_CAPACITY * element_size;
}

bool sp_platform_grow(sp_unused struct sp_context *c, struct sp_map *map)
{
	static u64 grown, allowance;
	struct sp_block *block;

	if (sp_map_room(map))
		return true;
	allowance = allowance ?: memory_allowance();
	block = grown + map->block_size <= allowance ? sp_platform_allocate(map->block_size) : NULL;
	if (!block)
		return false;
	grown += map->block_size;
	sp_map_extend(map, block);
	return true;
}

u64 sp_platform_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (u64)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void sp_platform_delay_us(u32 microseconds)
{
	usleep(microseconds);
}

bool sp_platform_exchange_if(int *word, int expected, int value)
{
	return __sync_bool_compare_and_swap(word, expected, value);
}

void sp_platform_deliver(struct sp_context *c, sp_unused bool urgent)
{
	struct sp_origin own;

	if (!wants_origins) {
		write_records(c->staging, c->staged);
		return;
	}
	own = (struct sp_origin){ sp_platform_now_ns(), 0, sched_getcpu(), sp_probe_of(c) };
	write_records_from(borrowed_origin ?: &own, c->staging, c->staged);
}

void require(bool succeeded)
{
	if (!succeeded)
		die_of_refusal(sp_session.refusal, sp_session.refusal_errno);
}

void prepare_user_context(void)
{
	struct rlimit stack = { .rlim_cur = MOST_STACK };

	getrlimit(RLIMIT_STACK, &stack);
	user_context.stack_floor = (unsigned long)__builtin_frame_address(0) -
				   (stack.rlim_cur < MOST_STACK ? stack.rlim_cur : MOST_STACK) / 2;
	sp_session.runner = getpid();
}

void wait_for(struct pollfd *waited, int count, u64 wait_ns)
{
	struct timespec timeout = { wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND };

	ppoll(waited, count, wait_ns == WAIT_FOR_EVER ? NULL : &timeout, NULL);
}
