#include <linux/hash.h>
#include <linux/log2.h>
#include <linux/sched.h>
#include <linux/sizes.h>

#include "module/probes/open_calls.h"
#include "core/platform.h"
#include "core/session.h"

/* A thread's record is among this many, from where its hash points. */
#define WINDOW 16
#define FEWEST_CALLS 2048U
#define MOST_CALLS 32768U

struct record {
	struct task_struct **owner;
	struct sp_open_call call;
};

/* A thread is known by its address, since exec may change its ID. */
static struct task_struct **owners;
static char *records;
static u32 record_size, hash_bits;

bool sp_create_open_calls(u32 saved_size)
{
	u32 count;

	record_size = sizeof(struct record) + saved_size;
	count = clamp_t(u32, SZ_1M / record_size, FEWEST_CALLS, MOST_CALLS);
	hash_bits = order_base_2(clamp_t(u64, sp_limits.kretactive ?: count, 2, SZ_16M));
	count = (1U << hash_bits) + WINDOW;
	owners = sp_platform_allocate((u64)count * sizeof(*owners));
	records = sp_platform_allocate((u64)count * record_size);
	if (owners && records)
		return true;
	sp_destroy_open_calls();
	return sp_refuse(0, "there is not enough memory to follow %d system calls at once; "
			    "choose fewer with -DKRETACTIVE=N", SP_NUMBER(count));
}

void sp_destroy_open_calls(void)
{
	sp_platform_free(owners);
	sp_platform_free(records);
	owners = NULL;
	records = NULL;
}

static struct record *record_at(u32 place)
{
	return (void *)(records + (size_t)place * record_size);
}

struct sp_open_call *sp_open_call(void)
{
	u32 first = hash_ptr(current, hash_bits);

	for (u32 place = first; place < first + WINDOW; place++) {
		struct task_struct *owner = READ_ONCE(owners[place]);

		if (owner == current || (!owner && !cmpxchg(&owners[place], NULL, current))) {
			record_at(place)->owner = &owners[place];
			return &record_at(place)->call;
		}
	}
	return NULL;
}

struct sp_open_call *sp_find_open_call(void)
{
	u32 first = hash_ptr(current, hash_bits);

	for (u32 place = first; place < first + WINDOW; place++)
		if (READ_ONCE(owners[place]) == current)
			return &record_at(place)->call;
	return NULL;
}

void sp_close_call(struct sp_open_call *call)
{
	smp_store_release(container_of(call, struct record, call)->owner, NULL);
}
