/* The tables that generated code fills for the module's probe families. */
#ifndef SP_SITES_H
#define SP_SITES_H

#include "core/sites/copies.h"
#include "core/script.h"
#include "core/sites/user_roles.h"

struct sp_kernel_site {
	const struct sp_site *site;
	bool on_return;
	u32 max_active;
	struct sp_entry_handler entry;
	u32 section;		/* in a module */
	unsigned long address;	/* as linked; in a module, from the start of the section */
	bool is_absolute;	/* as in the running kernel instead */
	const char *symbol;	/* instead of an address */
	enum sp_reach reach;
	bool is_guess;		/* the kernel refuses it if no instruction starts there */
};

extern const struct sp_family sp_named_site_family;
extern const struct sp_family sp_entry_batch_family;
extern const struct sp_family sp_kprobe_family;
extern const struct sp_kernel_site sp_kernel_sites[];
extern const u32 sp_kernel_site_count;

/* Where init_task was linked, which reveals the offset that KASLR chose. */
extern const unsigned long sp_kernel_anchor;

/* The kernel places each section of a module on its own. A symbol in it reveals where. */
struct sp_module_section {
	const char *name;
	const char *landmark;
	unsigned long landmark_offset;
};

struct sp_module {
	const char *name;
	const char *build_id;	/* in hexadecimal; empty if it is not known */
	const struct sp_module_section *sections;
	u32 section_count;
	const struct sp_kernel_site *sites;
	u32 site_count;
};

extern const struct sp_family sp_module_family;
extern const struct sp_module sp_modules[];
extern const u32 sp_module_count;

enum sp_object_kind {
	SP_ABSOLUTE,	/* ET_EXEC: runs at its link-time addresses */
	SP_DYNAMIC,	/* ET_DYN: relative to where each process loaded it */
};

struct sp_user_object {
	const char *path;
	enum sp_object_kind kind;
};

struct pt_regs;
struct sp_user_site;

typedef void sp_user_handler(const struct sp_user_site *site, struct pt_regs *registers);

/* An instruction of a 32-bit ARM program that makes way for a trap: see processors/relocation.py. */
struct sp_displaced {
	u32 original;		/* its bytes */
	u8 size;
	bool is_thumb;
	u8 condition;
	u8 word_count;		/* 0 if the module must carry it out */
	u8 address_count;	/* the last words are distances from the instruction */
	const u32 *words;
};

/* One uprobe or trap. A site has several if it is a return, or at the head of a loop. */
struct sp_user_site {
	const struct sp_site *site;
	u32 object;		/* its number, here and in the manifest */
	unsigned long address;	/* as linked */
	unsigned long file_offset;
	enum sp_user_role role;
	sp_user_handler *on_hit;	/* NULL if it only fires its site */
	struct sp_entry_handler entry;
	u32 popped;		/* the registers that a return instruction takes off the stack */
	bool shares_returns;	/* its calls may end where others do */
	bool leaves_at_once;	/* this is an SP_JUMP_OUT too */
	bool in_goroutine;	/* so its stack may move */
	unsigned long counter_offset;	/* of a semaphore that the kernel can raise, or 0 */
	const struct sp_user_object *executable;	/* if any, the only program that it fires in */
	int pid;		/* of process(PID), or 0 */
	const struct sp_displaced *displaced;	/* NULL for a uprobe */
	bool if_executed;	/* a trap fires only if the instruction's condition holds */
};

/* Where a segment of code that has traps ends. */
struct sp_trap_anchor {
	u32 object;
	u32 file_offset;
};

sp_user_handler sp_on_hit_or_reentry, sp_on_reentry, sp_on_no_reentry;
sp_user_handler sp_on_call, sp_on_call_or_reentry, sp_on_jump_out, sp_on_unwind;
sp_user_handler sp_on_return, sp_on_recorded_return;

extern const struct sp_family sp_target_set_family;
extern const struct sp_family sp_call_family;
extern const struct sp_family sp_return_address_family;
extern const struct sp_family sp_user_site_family;
extern const struct sp_family sp_uprobe_family;
extern const struct sp_family sp_trap_family;
extern const struct sp_family sp_trapped_return_family;
extern const struct sp_trap_anchor sp_trap_anchors[];
extern const u32 sp_trap_anchor_count;
extern const struct sp_user_object sp_user_objects[];
extern const struct sp_user_site sp_user_sites[];
extern const u32 sp_user_site_count;

#define SP_MAX_STARTERS 4

struct sp_code_place {
	unsigned long address;	/* as linked */
	unsigned long file_offset;
};

struct sp_semaphore {
	unsigned long address;	/* as linked */
	unsigned long file_offset;
	bool suits_kernel;
};

/* Those of one file. */
struct sp_semaphore_set {
	u32 object;
	const struct sp_semaphore *semaphores;
	u32 count;
	struct sp_code_place code;	/* any instruction: its mapping gives the load bias */
	struct sp_code_place starters[SP_MAX_STARTERS];	/* what runs first at each load */
	u32 starter_count;
	bool follows_target;	/* false if a mark is probed in process(PID) */
};

extern const struct sp_family sp_semaphore_family;
extern const struct sp_semaphore_set sp_semaphore_sets[];
extern const u32 sp_semaphore_set_count;

#endif
