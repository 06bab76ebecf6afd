/* The kernel's mapping of physical memory, through which handlers read idle pages on ARM. */
#ifndef LOADER_LINEAR_MAP_H
#define LOADER_LINEAR_MAP_H

/* Sets the words for bpf/values/idle_pages.h. If the kernel does not tell, such pages stay unreadable. */
void describe_linear_map(void);

#endif
