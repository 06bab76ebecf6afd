#ifndef SP_BPF_SCATTER_H
#define SP_BPF_SCATTER_H

#include "core/types.h"

/* A hash in its high bits. The factor is 2^64 over the golden ratio. */
#define sp_scatter(value) ((u64)(value) * 0x9e3779b97f4a7c15ULL)

#endif
