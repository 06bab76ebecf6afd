/* The running half of the script that is in the kernel: its gate, its output and its failures. */
#ifndef LOADER_EVENTS_H
#define LOADER_EVENTS_H

#include "bpf/protocol.h"
#include "core/session.h"

/* In bytes for each CPU; 0 for the default. */
extern u64 wanted_buffer_size;
/* Readable when there are records to take; -1 if there are no event handlers. */
extern int records_descriptor;

/* Errors of event handlers are raised again in this, as are those in sharing their globals. */
extern struct sp_context event_context;
void settle_event_failure(u32 location);

/* The bits of enum sp_bpf_view. Switching some returns once no handler has the old ones. */
u32 active_views(void);
void switch_views(u32 bits);

/* In between, what handlers print after the latest SP_VIEW_ODD_TICK waits for the native one. */
void hold_later_records(void);
void release_held_records(void);

void take_records(void);
/* Takes records and keeps an eye on the handlers. Returns the nanoseconds until it is due again. */
u64 tend_events(void);

/* Complete once the family is disarmed. */
extern struct sp_tally event_losses;

/* Called as the events are tended, and once a second with `is_due`. */
extern void (*sweep_calls)(bool is_due);

/* Takes each batch of the kind SP_BATCH_RETURN_ADDRESS. */
extern void (*take_return_address)(const struct sp_bpf_batch *batch);

#endif
