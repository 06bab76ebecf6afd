/* What can be learnt about another module with the symbols that the kernel exports. */
#ifndef SP_MODULES_H
#define SP_MODULES_H

#include <linux/module.h>

#include "module/sites.h"

/* The loaded module of that name, with a reference for module_put(); or NULL. */
struct module *sp_get_module(const char *name);

bool sp_module_has_build_id(const struct module *module, const char *hexadecimal);

/* 0 if the section is gone, or cannot be found. */
unsigned long sp_section_address(struct module *module, const struct sp_module_section *section);

bool sp_is_init_section(const struct sp_module_section *section);

#endif
