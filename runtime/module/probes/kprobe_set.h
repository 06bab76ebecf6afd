#ifndef SP_KPROBE_SET_H
#define SP_KPROBE_SET_H

#include "module/sites.h"

struct kprobe;

/* What arms many kprobes at once: see entry_batch.c. */
struct sp_entry_batch {
	bool (*take)(struct kprobe *disabled);	/* false if it must be enabled by itself */
	int (*start)(void);
	void (*stop)(void);
};

/* For the kernel's own functions; NULL if they are few. */
extern const struct sp_entry_batch *sp_entry_batch;

/* The kernel's sites, with one for each copy of a function known only by name; NULL if none is. */
extern struct sp_kernel_site *sp_sites_with_copies;
extern u32 sp_count_with_copies;

struct sp_kprobe_set {
	const struct sp_entry_batch *batch;	/* or NULL */
	const struct sp_kernel_site *sites;
	struct sp_kprobe *probes;
	struct kprobe **entries;
	struct kretprobe **returns;
	u32 site_count, entry_count, return_count;
	u32 turn;
	u64 reserved;	/* bytes, for the kernel's records of calls in progress */
};

bool sp_create_kprobes(struct sp_kprobe_set *set, const struct sp_kernel_site *sites, u32 count);

/* Each site in turn, in the order in which they must be placed; then NULL. */
const struct sp_kernel_site *sp_next_kprobe(struct sp_kprobe_set *set);

int sp_place_kprobe(struct sp_kprobe_set *set, const struct sp_kernel_site *site,
		    unsigned long address, unsigned long load_bias);

/* Removes those that were placed. It may be called again, or on a zeroed set. */
void sp_destroy_kprobes(struct sp_kprobe_set *set);

#endif
