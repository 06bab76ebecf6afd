/*
 * Globals that event handlers use too. Native handlers work on the runner's own copy, and
 * exchange.c keeps that in step with the kernel's.
 */
#ifndef LOADER_SHARED_H
#define LOADER_SHARED_H

#include "core/maps/map.h"
#include "loader/globals/snapshot.h"

struct shared {
	const struct sp_bpf_global *layout;
	const struct sp_global *own;
	struct hash hashes[2];	/* of an array; the second only if it has halves */
	struct snapshot known_elements;
	bool has_failed_reset;
};

static inline bool is_array(const struct shared *global)
{
	return global->own->map && *global->own->map->key_types;
}

/* In the order of sp_bpf_globals. */
extern struct shared *shared_globals;
/* From the end of the begin probes until the last event. */
extern bool are_globals_shared;

u32 active_half_of(const struct shared *global);

/* shared.c. Before the object is loaded, and after; after the begin probes; and before the end probes. */
void size_shared_globals(void);
void open_shared_globals(void);
void share_globals(void);
void take_globals_back(void);
/* Fails `event_context`, if that is the reason for which one of the arrays is full. */
bool report_overflow(u32 reason, u32 capacity);
/* Empties that half of every global that handlers only add to. */
void collect_additions(u32 half);

/* double_buffer.c. No handler may be using that half. */
void empty_half(struct shared *global, u32 half, bool will_be_reused);

/* live.c. No handler may be using the half, and one that is written must be empty. */
void pull_live(struct shared *global, u32 half);
void push_live(struct shared *global, u32 half);
void preset_live(const struct shared *global, u32 half, s64 number);
void clear_live(struct shared *global, u32 half);
/* The first reads a half that handlers are changing, and the second adds what they preserved. */
void start_copy(struct shared *global, u32 half);
void finish_copy(struct shared *global, u32 idle_half);

/* key_index.c. No handler may be using the hash. It takes `known_elements` afresh. */
void list_elements(struct shared *global, const struct hash *hash);

/* elements.c. Strings that are unpacked stay where they are. */
void unpack_key(const struct shared *global, const char *key, union sp_value *columns);
bool pack_key(const struct shared *global, const struct sp_entry *entry, char *key);
void unpack_value(const struct shared *global, const struct sp_bpf_element *element, void *value);
void pack_value(const struct shared *global, const void *value, struct sp_bpf_element *element);

#endif
