/* The kernel takes a name only if one symbol has it, so the others are found in /proc/kallsyms. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/memory/memory.h"
#include "loader/kernel/kernel_image.h"
#include "loader/attach/named_sites.h"
#include "runner/report.h"

#define LONGEST_LINE 1024

static void check_memory(bool is_enough)
{
	if (!is_enough)
		die("there is no memory for the kernel's symbols; free some and try again");
}

/* A line is ADDRESS TYPE NAME, and then a tab and [MODULE] if it is in one. NULL after the image's code. */
static char *name_in(char *line, u64 *address)
{
	char *rest, *name;

	*address = strtoull(line, &rest, 16);
	if (strlen(rest) < strlen(" T x") || strchr(rest, '\t'))
		return NULL;
	rest[strcspn(rest, "\n")] = '\0';
	name = rest + strlen(" T ");
	if (!strcmp(name, "_etext") || !strcmp(name, "_sinittext"))
		return NULL;
	return strchr("tTwW", rest[1]) ? name : "";
}

static void note_aliases(char *names, u64 address, u32 size)
{
	for (char *name, *rest = names; (name = strsep(&rest, " "));)
		check_memory(!*name || sp_note_symbol(name, address, size));
	*names = '\0';
}

/* A symbol reaches to the next address. False if the kernel hides their addresses. */
static bool note_symbols(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[LONGEST_LINE], aliases[8 * LONGEST_LINE] = "", *name;
	u64 address, start = 0;

	while (symbols && fgets(line, sizeof(line), symbols) && (name = name_in(line, &address))) {
		if (address != start || strlen(aliases) >= sizeof(aliases) - LONGEST_LINE - 1)
			note_aliases(aliases, start, address - start);
		strcat(strcat(aliases, " "), name);
		start = address;
	}
	note_aliases(aliases, start, 0);
	if (symbols)
		fclose(symbols);
	return start;
}

static bool read_code(void *to, u64 address, u32 size)
{
	return sp_copy_memory(NULL, SP_KERNEL, to, address, size);
}

static bool find_copies(void)
{
	bool is_any_named = false;

	check_memory(sp_create_copies(sp_kprobe_site_count));
	for (u32 i = 0; i < sp_kprobe_site_count; i++) {
		if (sp_kprobe_sites[i].place == SP_BY_SYMBOL) {
			sp_seek_copies(sp_kprobe_sites[i].symbol);
			is_any_named = true;
		}
	}
	if (!is_any_named || !note_symbols())
		return false;
	check_memory(sp_find_calls_of_pieces(sp_loader.machine, read_code));
	return true;
}

static struct sp_kprobe_site *sites;
static u32 site_count;

static void add(struct sp_kprobe_site site)
{
	if (!(site_count & (site_count - 1)))
		sites = grow(sites, (2 * site_count + 1) * sizeof(*sites));
	sites[site_count++] = site;
}

/* False if that misses some calls. */
static bool add_copies(struct sp_kprobe_site site, const struct sp_copy *copy)
{
	bool is_complete = true;

	for (site.place = SP_ABSOLUTE; copy; copy = copy->next) {
		enum sp_copy_use use = sp_use_of(copy, site.reach, site.on_return);

		site.address = copy->address;
		site.is_guess = copy->kind == SP_CALL_OF_PIECE;
		if (use == SP_PROBED)
			add(site);
		is_complete &= use != SP_MISSED;
	}
	return is_complete;
}

struct sp_kprobe_site *with_all_copies(u32 *count)
{
	const char *first_missed = NULL, *others = "";
	bool has_addresses = find_copies();

	for (u32 i = 0; i < sp_kprobe_site_count; i++) {
		const struct sp_kprobe_site *site = &sp_kprobe_sites[i];
		const char *name = site->symbol;
		const struct sp_copy *copy = site->place == SP_BY_SYMBOL ? sp_copies_of(name) : NULL;

		if (!copy || !has_addresses)
			add(*site);
		else if (!add_copies(*site, copy) && strcmp(name, first_missed = first_missed ?: name))
			others = SP_AND_OTHERS;
		if (copy && !has_addresses && (copy->next || copy->kind != SP_WHOLE))
			report_warning("/proc/kallsyms shows no addresses, so some copies of %s are not probed; "
				       HOW_TO_SEE_ADDRESSES, name);
	}
	if (first_missed)
		report_warning(SP_MISSED_COPIES, first_missed, others);
	sp_destroy_copies();
	*count = site_count;
	return sites;
}
