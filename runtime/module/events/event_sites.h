/* The tables that generated code fills for tracepoints and system calls. */
#ifndef SP_EVENT_SITES_H
#define SP_EVENT_SITES_H

#include "core/syscalls/decode.h"

struct sp_tracepoint_site {
	const struct sp_site *site;
	const char *name;
	void *callback;		/* takes the site, and as many arguments as its handler reads */
	bool is_wanted_by_name;
};

/* False after sp_refuse(). */
bool sp_can_call_back(void);
void sp_fire_tracepoint(const struct sp_site *site, const u64 *arguments);

extern const struct sp_family sp_tracepoint_family;
extern const struct sp_tracepoint_site sp_tracepoint_sites[];
extern const u32 sp_tracepoint_site_count;

/* Those that a module may bring. Where only headers tell of them, the kernel may have them too. */
extern const struct sp_family sp_module_tracepoint_family;
extern const struct sp_tracepoint_site sp_module_tracepoint_sites[];
extern const u32 sp_module_tracepoint_site_count;

/* The sites of one call are a run of these, which one without a site ends. The first run is empty. */
struct sp_syscall_site {
	const struct sp_site *site;
	const struct sp_parameter *parameters;
	struct sp_entry_handler entry;
};

struct sp_syscall_abi {
	/* By number, where its runs start. */
	const u32 *entries;
	const u32 *returns;
	u32 last;		/* this number stands for all higher ones too */
	/* Offsets into struct pt_regs. */
	u16 registers[SP_CALL_ARGUMENTS];
	u16 result_register;
};

extern const struct sp_family sp_syscall_family;
extern const struct sp_syscall_site sp_syscall_sites[];
extern const struct sp_syscall_abi sp_syscall_abis[];
extern const u32 sp_syscall_abi_count;
extern void (*sp_change_system_call)(struct sp_context *c, s64 number, s64 value);

#endif
