#include <linux/elf.h>
#include <linux/fs.h>
#include <linux/kobject.h>
#include <linux/slab.h>

#include "module/compat/compat.h"
#include "module/compat/modules.h"
#include "module/probes/modules.h"

#define BUILD_ID_NOTE 3
#define MAX_BUILD_ID_SIZE 64

/* find_module() is not exported, but every module's directory in sysfs is beside this one's. */
struct module *sp_get_module(const char *name)
{
	struct kset *all = THIS_MODULE->mkobj.kobj.kset;
	struct kobject *directory = all ? kset_find_obj(all, name) : NULL;
	struct module *module;

	if (!directory)
		return NULL;
	module = container_of(directory, struct module_kobject, kobj)->mod;
	if (module && !try_module_get(module))
		module = NULL;
	kobject_put(directory);
	return module;
}

/* Few kernels record where a module's notes are, so this looks for the one that should be there. */
bool sp_module_has_build_id(const struct module *module, const char *hexadecimal)
{
	struct {
		struct elf32_note header;
		char owner[4];
		u8 id[MAX_BUILD_ID_SIZE];
	} note = { { sizeof("GNU"), strlen(hexadecimal) / 2, BUILD_ID_NOTE }, "GNU", { 0 } };
	size_t id_size = min_t(size_t, note.header.n_descsz, sizeof(note.id));
	size_t size, note_size = offsetof(typeof(note), id) + id_size;
	const u8 *constants = sp_module_constants(module, &size);

	if (hex2bin(note.id, hexadecimal, id_size))
		return false;
	for (size_t at = 0; at + note_size <= size; at += 4)
		if (!memcmp(constants + at, &note, note_size))
			return true;
	return false;
}

static unsigned long symbol_address(struct module *module, const char *name)
{
	const struct mod_kallsyms *symbols;
	unsigned long address = 0;

	rcu_read_lock_sched();
	symbols = rcu_dereference_sched(module->kallsyms);
	for (unsigned int i = 0; i < symbols->num_symtab && !address; i++) {
		const Elf_Sym *symbol = &symbols->symtab[i];

		if (symbol->st_shndx != SHN_UNDEF && !strcmp(symbols->strtab + symbol->st_name, name))
			address = symbol->st_value;
	}
	rcu_read_unlock_sched();
	return address;
}

static unsigned long address_in_sysfs(const struct module *module, const char *section)
{
	char *path = kasprintf(GFP_KERNEL, "/sys/module/%s/sections/%s", module->name, section);
	struct file *file = path ? filp_open(path, O_RDONLY, 0) : NULL;
	unsigned long address;
	char text[32] = "";
	loff_t start = 0;

	kfree(path);
	if (IS_ERR_OR_NULL(file))
		return 0;
	kernel_read(file, text, sizeof(text) - 1, &start);
	filp_close(file, NULL);
	return kstrtoul(text, 0, &address) ? 0 : address;
}

bool sp_is_init_section(const struct sp_module_section *section)
{
	return !strncmp(section->name, ".init", strlen(".init"));
}

/* Once a module is live, it keeps the symbols of its data only with CONFIG_KALLSYMS_ALL. */
unsigned long sp_section_address(struct module *module, const struct sp_module_section *section)
{
	unsigned long landmark = *section->landmark ? symbol_address(module, section->landmark) : 0;

	if (landmark)
		return landmark - section->landmark_offset;
	if (!*section->name || sp_is_init_section(section))
		return 0;
	return address_in_sysfs(module, section->name);
}
