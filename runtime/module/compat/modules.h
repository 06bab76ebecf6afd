/* How kernels differ in what they keep about a loaded module. */
#ifndef SP_COMPAT_MODULES_H
#define SP_COMPAT_MODULES_H

#include <linux/module.h>

/* The part of a module that holds its notes. 6.4 gave each kind of memory its own allocation. */
static inline const u8 *sp_module_constants(const struct module *module, size_t *size)
{
#ifdef for_each_mod_mem_type
	*size = module->mem[MOD_RODATA].size;
	return module->mem[MOD_RODATA].base;
#else
	*size = module->core_layout.ro_size - module->core_layout.text_size;
	return module->core_layout.base + module->core_layout.text_size;
#endif
}

#endif
