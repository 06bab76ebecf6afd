/* The kernel looks up only the first symbol of a name, but it names any address. So this asks that. */
#include <linux/kallsyms.h>
#include <linux/sched.h>

#include "module/arch/arch.h"
#include "module/compat/compat.h"
#include "module/event.h"
#include "module/probes/kprobe_set.h"
#include "core/platform.h"

struct symbol {
	char name[KSYM_SYMBOL_LEN];
	unsigned long address, size;
};

/* sprint_symbol() writes NAME+0xOFFSET/0xSIZE, and then [MODULE] if there is one. */
static bool look_up(struct symbol *symbol, unsigned long address)
{
	char *plus;

	sprint_symbol(symbol->name, address);
	plus = strchr(symbol->name, '+');
	if (!plus || strchr(plus, '['))
		return false;
	*plus = '\0';
	symbol->address = address - simple_strtoul(plus + 1, &plus, 16);
	symbol->size = *plus ? simple_strtoul(plus + 1, NULL, 16) : 0;
	cond_resched();
	return address - symbol->address < symbol->size;
}

/* With CONFIG_KALLSYMS_ALL, the symbols of data follow. */
static bool is_past_code(const char *name)
{
	return !strcmp(name, "_etext") || !strcmp(name, "__start_rodata") || !strcmp(name, "_sinittext");
}

static bool note_symbols(void)
{
	static struct symbol symbol;
	const unsigned long middle = (unsigned long)sprint_symbol;
	unsigned long at;

	for (at = middle; look_up(&symbol, at) && !is_past_code(symbol.name); at = symbol.address + symbol.size)
		if (!sp_note_symbol(symbol.name, symbol.address, symbol.size))
			return false;
	for (look_up(&symbol, middle); look_up(&symbol, symbol.address - 1);)
		if (!sp_note_symbol(symbol.name, symbol.address, symbol.size))
			return false;
	return true;
}

static bool read_code(void *to, u64 address, u32 size)
{
	cond_resched();
	return !copy_from_kernel_nofault(to, (const void *)(unsigned long)address, size);
}

static bool find_copies(void)
{
	if (!sp_create_copies(sp_kernel_site_count))
		return false;
	for (u32 i = 0; i < sp_kernel_site_count; i++)
		if (sp_kernel_sites[i].symbol)
			sp_seek_copies(sp_kernel_sites[i].symbol);
	return note_symbols() && sp_find_calls_of_pieces(SP_KERNEL_MACHINE, read_code);
}

/* Only counts them if there is nowhere to put them. The kernel finds an alias, or a module's function. */
static u32 expand(const struct sp_kernel_site *site, struct sp_kernel_site *to, bool *misses_calls)
{
	const struct sp_copy *copy = site->symbol ? sp_copies_of(site->symbol) : NULL;
	u32 count = 0;

	if (!copy && to)
		*to = *site;
	if (!copy)
		return 1;
	for (; copy; copy = copy->next) {
		enum sp_copy_use use = sp_use_of(copy, site->reach, site->on_return);

		*misses_calls |= use == SP_MISSED;
		if (use == SP_PROBED && to) {
			to[count] = *site;
			to[count].symbol = NULL;
			to[count].address = copy->address;
			to[count].is_absolute = true;
			to[count].is_guess = copy->kind == SP_CALL_OF_PIECE;
		}
		count += use == SP_PROBED;
	}
	return count;
}

static u32 expand_all(struct sp_kernel_site *to)
{
	const char *first_missed = NULL, *others = "";
	u32 count = 0;

	for (u32 i = 0; i < sp_kernel_site_count; i++) {
		const char *name = sp_kernel_sites[i].symbol;
		bool misses_calls = false;

		count += expand(&sp_kernel_sites[i], to ? to + count : NULL, &misses_calls);
		if (misses_calls && strcmp(name, first_missed = first_missed ?: name))
			others = SP_AND_OTHERS;
	}
	if (to && first_missed)
		sp_warn_while_arming(SP_MISSED_COPIES, first_missed, others);
	return count;
}

static sp_cold bool arm(void)
{
	if (find_copies())
		sp_sites_with_copies = sp_platform_allocate(expand_all(NULL) * sizeof(struct sp_kernel_site));
	if (sp_sites_with_copies)
		sp_count_with_copies = expand_all(sp_sites_with_copies);
	sp_destroy_copies();
	return sp_sites_with_copies || sp_refuse(ENOMEM, "cannot allocate the script's kernel probes");
}

static void disarm(void)
{
	sp_platform_free(sp_sites_with_copies);
}

const struct sp_family sp_named_site_family = { .arm = arm, .disarm = disarm };
