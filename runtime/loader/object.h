/* The script's BPF object, which is part of this executable. */
#ifndef LOADER_OBJECT_H
#define LOADER_OBJECT_H

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "core/types.h"

/* These came with Linux 6.4, and so are newer than our libbpf and its headers. */
enum { NETFILTER_PROGRAM = 32, NETFILTER_ATTACHMENT = 45 };

extern struct bpf_object *object;
extern bool has_sleepable_programs;
/* The bytes that count against memory_allowance(), once the object is loaded. */
extern u64 memory_taken;

/* Between these two, maps can be sized. Neither returns if it fails. */
void open_object(void);
void load_object(void);

/* NULL if the script has no use for it. */
struct bpf_map *find_map(const char *name);
void resize_map(const char *name, u32 entries);
/* Descriptors. */
int map_named(const char *name);
int program_named(const char *name);

/* For entries of array maps, which are always there. */
void read_entry(int map, u32 index, void *value);
void write_entry(int map, u32 index, const void *value);
/* The bytes that one lookup gives: a per-CPU map has a value for each possible CPU. */
size_t lookup_size(const struct bpf_map *map);
/* About what an entry takes in the kernel. */
u64 entry_size(const struct bpf_map *map);

#endif
