/*
 * Globals that event handlers use too. Native handlers work on the runner's own copy, which is
 * brought up to date before one runs; what it changed is written back afterwards.
 */
#ifndef LOADER_SHARED_H
#define LOADER_SHARED_H

#include "core/map.h"
#include "loader/snapshot.h"

struct shared {
	const struct sp_bpf_global *layout;
	const struct sp_global *own;
	struct hash hashes[2];	/* of an array; the second only if it has halves */
	/* What the kernel had when the copy was last brought up to date. */
	s64 known_word;
	struct snapshot known_elements;
	struct sp_bpf_element *known_scalar;
	bool needs_listing;	/* the runner has stored an element */
};

static inline bool is_array(const struct shared *global)
{
	return global->own->map && *global->own->map->key_types;
}

/* shared.c. Before the object is loaded, and after; after the begin probes; and before the end probes. */
void size_shared_globals(void);
void open_shared_globals(void);
void share_globals(void);
void take_globals_back(void);
/* Fails `event_context`, if that is the reason for which one of the arrays is full. */
bool report_overflow(u32 reason, u32 capacity);

/* halves.c. No handler may be using that half. */
void empty_half(struct shared *global, u32 half, bool will_be_reused);

/* live.c */
void pull_live(struct shared *global);
void push_live(struct shared *global);

/* roster.c. It takes `known_elements` afresh. */
void list_elements(struct shared *global);

/* elements.c. Strings that are unpacked stay where they are. */
void unpack_key(const struct shared *global, const char *key, union sp_value *columns);
bool pack_key(const struct shared *global, const struct sp_entry *entry, char *key);
void unpack_value(const struct shared *global, const struct sp_bpf_element *element, void *value);
void pack_value(const struct shared *global, const void *value, struct sp_bpf_element *element);

#endif
