#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/platform.h"
#include "loader/kernel/kernel_image.h"
#include "loader/kernel/kernel_memory.h"
#include "loader/machine.h"
#include "loader/attach/modules.h"
#include "loader/object.h"
#include "runner/module/checks.h"
#include "runner/report.h"

static struct loaded_module {
	u64 identity;
	u64 *sections;
	u64 table;
} *loaded;

/* It differs each time that the module is loaded, and is 0 while it is not. */
static u64 identity_of(const struct sp_probed_module *module)
{
	struct stat status;
	char path[128];

	snprintf(path, sizeof(path), "/sys/module/%s/initstate", module->name);
	return stat(path, &status) ? 0 : status.st_ino;
}

static void check_build(const struct sp_probed_module *module)
{
	char path[128], found[BUILD_ID_TEXT_SIZE];
	struct bytes notes;

	snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module->name);
	notes = read_file(path);
	build_id_in_notes(notes, found);
	free(notes.data);
	if (*module->build_id && strcmp(found, module->build_id))
		die("the loaded module %s is not the build that the script was translated for "
		    "(build-id %s); build the script again against it", module->name, module->build_id);
}

static bool is_init(const struct sp_probed_section *section)
{
	return !strncmp(section->name, ".init", strlen(".init"));
}

static u64 section_address(const char *module, const struct sp_probed_section *section)
{
	u64 address;

	if (is_init(section))
		return 0;
	if (!*section->name)
		return symbol_address(section->landmark, module);
	if (!read_number_file(&address, "/sys/module/%s/sections/%s", module, section->name))
		return 0;
	if (!address)
		die("the kernel does not show where the module %s is; " HOW_TO_SEE_ADDRESSES, module);
	return address;
}

/* Laid out as module/probes/module_probes.c does: for each section, a pointer to its address, and that. */
static u64 publish(const u64 *sections, u32 count)
{
	u32 word = sp_loader.word_size;
	char *table = sp_platform_allocate(2 * word * count);
	u64 start = next_kernel_table();

	for (u32 i = 0; i < count; i++) {
		u64 known = sections[i] ? start + (2 * i + 1) * word : 0;

		memcpy(table + 2 * i * word, &known, word);
		memcpy(table + (2 * i + 1) * word, &sections[i], word);
	}
	add_kernel_table(table, 2 * word * count);
	free(table);
	return start;
}

static void find_module(const struct sp_probed_module *module, struct loaded_module *found)
{
	found->identity = identity_of(module);
	if (!found->identity)
		die("the module %s is not loaded, and BPF cannot wait for it; load it first, or use "
		    "--runtime=kernel", module->name);
	check_build(module);
	found->sections = grow(NULL, module->section_count * sizeof(*found->sections));
	for (u32 i = 0; i < module->section_count; i++)
		found->sections[i] = section_address(module->name, &module->sections[i]);
	if (find_map("sp_biases") && sp_loader.table_space)
		found->table = publish(found->sections, module->section_count);
}

void find_modules(void)
{
	loaded = sp_platform_allocate(sp_probed_module_count * sizeof(*loaded));
	for (u32 i = 0; i < sp_probed_module_count; i++)
		find_module(&sp_probed_modules[i], &loaded[i]);
	for (u32 i = 0; i < sp_kprobe_site_count; i++) {
		const struct sp_kprobe_site *site = &sp_kprobe_sites[i];

		if (site->place == SP_IN_MODULE && loaded[site->module].table)
			write_entry(map_named("sp_biases"), site->attachment->site,
				    &loaded[site->module].table);
	}
}

u64 address_in_module(const struct sp_kprobe_site *site)
{
	const struct sp_probed_module *module = &sp_probed_modules[site->module];
	const struct sp_probed_section *section = &module->sections[site->section];
	u64 start = loaded[site->module].sections[site->section];

	if (start)
		return start + site->address;
	if (is_init(section))
		report_warning("the module %s has already started, so a probe in its init code will "
			       "not fire", module->name);
	else
		report_warning("the loaded module %s has no %s, so a probe there will not fire",
			       module->name, *section->name ? section->name : section->landmark);
	return 0;
}

void check_that_modules_stayed(void)
{
	for (u32 i = 0; i < sp_probed_module_count; i++)
		if (identity_of(&sp_probed_modules[i]) != loaded[i].identity)
			report_warning("the module %s was unloaded, and its probes have not fired since; "
				       "--runtime=kernel follows a module that comes back",
				       sp_probed_modules[i].name);
}
