#include <linux/hash.h>
#include <linux/seqlock.h>

#include "module/tasks/task_table.h"
#include "core/handler.h"
#include "core/platform.h"
#include "core/target_queries.h"

static struct hlist_head *chains;
static u32 chain_bits;
static struct sp_task_record *pool, *untouched;
static HLIST_HEAD(released);
static seqcount_t changes = SEQCNT_ZERO(changes);

bool sp_create_task_table(void)
{
	chain_bits = max(4, fls(sp_limits.maxtasks - 1) - 1);
	chains = sp_platform_allocate(sizeof(*chains) << chain_bits);
	untouched = pool = sp_platform_allocate(sp_limits.maxtasks * sizeof(*pool));
	return (chains && pool) ||
	       sp_refuse(0, "there is not enough memory to follow %d tasks; "
			    "choose fewer with -DMAXTASKS=N", SP_NUMBER(sp_limits.maxtasks));
}

void sp_destroy_task_table(void)
{
	sp_platform_free(chains);
	sp_platform_free(pool);
}

static struct hlist_head *chain_of(pid_t id)
{
	return &chains[hash_32(id, chain_bits)];
}

struct sp_task_record *sp_find_task(pid_t id)
{
	struct sp_task_record *record;

	hlist_for_each_entry(record, chain_of(id), in_chain)
		if (record->id == id)
			break;
	return record;
}

static void report_overflow(void)
{
	struct sp_context *c = sp_enter(NULL, false);

	if (!c)
		return;
	sp_give_up(c, SP_TOO_MANY_TASKS, SP_VALUES(SP_NUMBER(sp_limits.maxtasks)));
	sp_leave(c, false);
}

struct sp_task_record *sp_add_task(pid_t id, const struct sp_identity *identity)
{
	struct sp_task_record *record = hlist_entry_safe(released.first, typeof(*record), in_chain);

	if (!record && untouched == pool + sp_limits.maxtasks) {
		report_overflow();
		return NULL;
	}
	write_seqcount_begin(&changes);
	if (record)
		__hlist_del(&record->in_chain);
	else
		record = untouched++;
	record->id = id;
	record->threads = 0;
	record->identity = *identity;
	hlist_add_head(&record->in_chain, chain_of(id));
	write_seqcount_end(&changes);
	return record;
}

void sp_remove_task(struct sp_task_record *record)
{
	write_seqcount_begin(&changes);
	/* Unlike hlist_del(), this leaves no poison for a reader to follow. */
	__hlist_del(&record->in_chain);
	hlist_add_head(&record->in_chain, &released);
	write_seqcount_end(&changes);
}

bool sp_own_identity(struct sp_identity *identity)
{
	struct hlist_head *chain = chain_of(current->tgid);
	struct hlist_node *node;
	unsigned int version;

	do {
		version = read_seqcount_begin(&changes);
		for (node = READ_ONCE(chain->first); node; node = READ_ONCE(node->next)) {
			struct sp_task_record *record = hlist_entry(node, typeof(*record), in_chain);

			if (record->id == current->tgid) {
				*identity = record->identity;
				break;
			}
			if (read_seqcount_retry(&changes, version))
				break;
		}
	} while (read_seqcount_retry(&changes, version));
	return node;
}
