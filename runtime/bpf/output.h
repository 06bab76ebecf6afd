/* A handler stages its records, and they are delivered together, so that CPUs never mix lines. */
#ifndef SP_BPF_OUTPUT_H
#define SP_BPF_OUTPUT_H

#include "bpf/values/strings.h"

#if SP_HAS_RING_BUFFER
struct {
	int (*type)[SP_RING_BUFFER];
	int (*max_entries)[1 << 20];
} sp_output sp_section(".maps");

sp_inline bool sp_deliver(struct sp_scratch *c, sp_unused void *context, void *batch, u64 size)
{
	bool wakes = c->wants_wakeup || (s64)bpf_ringbuf_query(&sp_output, BPF_RB_AVAIL_DATA) >=
					*sp_word(c, SP_WORD_WAKE_AT);

	return !bpf_ringbuf_output(&sp_output, batch, size,
				   wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
#else
SP_MAP(sp_output, SP_PERF_EVENT_ARRAY, 4, 4, 0);

/* Only a program's own function has a context. */
sp_inline bool sp_deliver(sp_unused struct sp_scratch *c, void *context, void *batch, u64 size)
{
	return context && !bpf_perf_event_output(context, &sp_output, BPF_F_CURRENT_CPU, batch, size);
}
#endif

sp_inline bool sp_tells_origins(struct sp_scratch *c)
{
	return sp_unlikely(*sp_word(c, SP_WORD_TELLS_ORIGINS));
}

sp_inline void sp_note_origin(struct sp_scratch *c, volatile struct sp_origin *origin)
{
	origin->time = bpf_ktime_get_ns();
	origin->dropped = c->counts.dropped;
	origin->cpu = c->cpu;
	origin->probe = c->probe;
}

/* There is room for an origin in front of the staged records, and the batch then starts earlier. */
sp_inline void sp_flush(struct sp_scratch *c, void *context)
{
	u64 origin_size = sp_tells_origins(c) ? sizeof(struct sp_origin_record) : 0;
	struct sp_bpf_batch *batch = sp_at(c, SP_STAGING_AT - sizeof(struct sp_origin_record));

	if (origin_size) {
		volatile struct sp_origin_record *record = (void *)(batch + 1);

		record->header.kind = SP_RECORD_ORIGIN;
		record->header.size = origin_size;
		sp_note_origin(c, &record->origin);
	} else {
		batch = sp_at(c, SP_STAGING_AT);
	}
	batch->size = origin_size + c->staged;
	if (SP_HAS_EXCHANGES)
		batch->kind = c->views & SP_VIEW_ODD_TICK ? SP_BATCH_ODD_RECORDS : SP_BATCH_RECORDS;
	if (!sp_deliver(c, context, batch,
			sizeof(*batch) + origin_size + sp_masked(c->staged, SP_STAGING_MASK)))
		c->counts.dropped += c->staged_records;
	c->staged = 0;
	c->staged_records = 0;
}

/* For a handler that may print more than can be staged. False if the record must be dropped. */
sp_inline bool sp_make_room(struct sp_scratch *c, u64 size)
{
	if (c->staged + size <= SP_STAGING_MASK)
		return true;
	c->may_restart = false;
	if (SP_HAS_RING_BUFFER)
		sp_flush(c, NULL);
	else
		c->counts.dropped++;
	return SP_HAS_RING_BUFFER;
}

SP_SUBPROGRAM(sp_make_room, a)

/* These take and return the offset in the staged records. */

sp_inline char *sp_staged_at(struct sp_scratch *c, u64 cursor)
{
	char *records = sp_at(c, SP_STAGING_AT + sizeof(struct sp_bpf_batch));

	return records + sp_masked(cursor, SP_STAGING_MASK);
}

sp_inline u64 sp_begin_record(struct sp_scratch *c)
{
	return c->staged + sizeof(struct sp_record);
}

sp_inline u64 sp_stage_number(struct sp_scratch *c, u64 cursor, s64 number)
{
	sp_put_unaligned(sp_staged_at(c, cursor), number);
	return cursor + sizeof(number);
}

sp_inline u64 sp_stage_string(struct sp_scratch *c, u64 cursor, struct sp_string string)
{
	const u64 *words = sp_at(c, string.at + sizeof(struct sp_bpf_text));
	u64 length = sp_length(c, string);
	char *to = sp_staged_at(c, cursor);

	*(u32 *)to = length;
	if (sp_padded(string.most) > SP_MOST_UNROLLED_BYTES)
		sp_copy(to + sizeof(u32), words, sp_length_in_range(length) + 1);
	else
		sp_unrolled for (u64 i = 0; i <= string.most / 8; i++)
			sp_put_unaligned(to + sizeof(u32) + 8 * i, words[i]);
	return cursor + sizeof(u32) + length + 1;
}

sp_inline void sp_end_record(struct sp_scratch *c, u64 cursor, u32 kind)
{
	volatile struct sp_record *record = (void *)sp_staged_at(c, c->staged);

	record->kind = kind;
	record->size = cursor - c->staged;
	c->staged = cursor;
	c->staged_records++;
}

#endif
