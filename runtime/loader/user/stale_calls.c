/*
 * Frees the records of calls that will never return: see bpf/calls/call_protocol.h. The kernel tells no
 * program of those, and a hit pays nothing for this. User-space calls need it only where programs
 * cannot walk a map.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "bpf/calls/call_protocol.h"
#include "loader/attach/attach.h"
#include "loader/events.h"
#include "loader/machine.h"
#include "loader/object.h"
#include "loader/uapi_additions.h"
#include "loader/attach/sites.h"
#include "loader/tasks/task_requests.h"
#include "loader/words.h"
#include "runner/report.h"

/* Asking after a thread is a system call that the script may see, so fewer records are left alone. */
#define LEAST_GROWTH 256

static struct sp_call *calls;
static u32 capacity;
static int hash;
static char *entry_slots;
static u32 slot_size;
static bool sees_threads;

static struct sp_slot_header *slot_at(u32 number)
{
	return (void *)(entry_slots + number * slot_size);
}

/* System calls and idle tasks have the ID 0. */
static bool has_gone(u64 site_and_id)
{
	return sees_threads && (u32)site_and_id && kill((u32)site_and_id, 0) && errno == ESRCH;
}

static int by_site_and_id(const void *left, const void *right)
{
	const u64 *a = ((const struct sp_call *)left)->words, *b = ((const struct sp_call *)right)->words;

	return a[1] != b[1] ? (a[1] > b[1]) - (a[1] < b[1]) : (a[0] > b[0]) - (a[0] < b[0]);
}

/* The kernel starts again after a key that has been deleted, so some may come twice. */
static u32 list_calls(void)
{
	u32 count = 0, distinct = 0;

	while (count < 2 * capacity && !bpf_map_get_next_key(hash, count ? &calls[count - 1] : NULL, &calls[count]))
		count++;
	qsort(calls, count, sizeof(*calls), by_site_and_id);
	for (u32 i = 0; i < count; i++)
		if (!distinct || by_site_and_id(&calls[distinct - 1], &calls[i]))
			calls[distinct++] = calls[i];
	return distinct;
}

static void forget(const struct sp_call *call)
{
	if (!bpf_map_delete_elem(hash, call) && entry_slots)
		__atomic_fetch_sub(&slot_at(sp_entry_slot_number(call))->calls, 1, __ATOMIC_SEQ_CST);
}

static void free_slots(void)
{
	for (u32 number = 0; entry_slots && number < 1 << SP_ENTRY_SLOT_BITS; number++) {
		struct sp_slot_header *slot = slot_at(number);
		u64 owner = __atomic_load_n(&slot->call[1], __ATOMIC_SEQ_CST);

		/* The owner may have returned before it went, and another have the slot by now. */
		if (has_gone(owner) &&
		    __atomic_compare_exchange_n(&slot->call[1], &owner, 0, false, __ATOMIC_SEQ_CST,
						__ATOMIC_SEQ_CST)) {
			slot->call[0] = 0;
			__atomic_fetch_sub(&slot->calls, 1, __ATOMIC_SEQ_CST);
		}
	}
}

/* Forgets the calls of each site and thread that `is_stale` picks, and returns how many are left. */
static u32 forget_those(u32 count, bool (*is_stale)(u64 site_and_id, u32 records))
{
	u32 kept = 0;

	for (u32 first = 0, end; first < count; first = end) {
		bool are_stale;

		for (end = first; end < count && calls[end].words[1] == calls[first].words[1];)
			end++;
		are_stale = is_stale(calls[first].words[1], end - first);
		for (u32 i = first; i < end; i++) {
			if (are_stale)
				forget(&calls[i]);
			else
				calls[kept++] = calls[i];
		}
	}
	return kept;
}

static bool is_of_gone_thread(u64 site_and_id, sp_unused u32 records)
{
	return has_gone(site_and_id);
}

/*
 * A thread has several records of one kernel function if their returns were missed. One may still
 * be in progress, so from now on a return that finds no record is counted.
 */
static bool is_of_missed_returns(u64 site_and_id, u32 records)
{
	bool is_stale = (records > 1 || !sees_threads) && (u32)site_and_id && !(site_and_id >> 32 & SP_IS_USERS);

	if (is_stale)
		write_word(SP_WORD_HAS_FORGOTTEN_CALLS, true);
	return is_stale;
}

static void sweep(bool is_due)
{
	static u64 last_round;
	static u32 fewest;
	u64 round = read_word(SP_WORD_EXITS) / SP_EXITS_BETWEEN_SWEEPS;
	u32 count, crowd = capacity / 4 * 3;

	if (!is_due && round == last_round)
		return;
	last_round = round;
	count = list_calls();
	if (count >= fewest + LEAST_GROWTH || count >= crowd) {
		fewest = count = forget_those(count, is_of_gone_thread);
		free_slots();
	}
	if (count >= crowd)
		count = forget_those(count, is_of_missed_returns);
	if (count < fewest)
		fewest = count;
}

static void prepare(void)
{
	if (find_map("sp_entry_slots"))
		bpf_map__set_map_flags(find_map("sp_entry_slots"), MAP_IS_MAPPABLE);
}

static bool arm(void)
{
	struct bpf_map *slot_map = find_map("sp_entry_slots");

	hash = map_named("sp_saved");
	capacity = bpf_map__max_entries(find_map("sp_saved"));
	calls = grow(NULL, 2 * (size_t)capacity * sizeof(*calls));
	if (slot_map) {
		slot_size = bpf_map__value_size(slot_map);
		entry_slots = mmap(NULL, (size_t)slot_size << SP_ENTRY_SLOT_BITS,
				   PROT_READ | PROT_WRITE, MAP_SHARED,
				   bpf_map__fd(slot_map), 0);
		if (entry_slots == MAP_FAILED)
			die("cannot map the calls in progress: %m; %s", advice_for(errno));
	}
	sees_threads = has_global_pids();
	attach_to_tracepoint("sched_process_exit", "sp_count_exits");
	sweep_calls = sweep;
	return true;
}

const struct sp_family sp_bpf_stale_call_family = { .prepare = prepare, .arm = arm, .disarm = leave_attached };
