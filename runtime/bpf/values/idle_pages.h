/*
 * Most ARM processors fault on a resident page that the kernel has marked idle, as it does all of a
 * new child's, and BPF's helpers then give up. Such a page is read through the kernel's linear map
 * instead. That takes a walk of the page tables, which is a subprogram or else has no branches, to
 * spare the verifier.
 */
#ifndef SP_BPF_IDLE_PAGES_H
#define SP_BPF_IDLE_PAGES_H

#include "bpf/handler.h"

#ifdef SP_PGD_AT

#define sp_mask_if_zero(value) sp_below_mask(value, 1)

/* 0 if the address is 0, or otherwise bad. */
sp_inline u64 sp_word_at(struct sp_scratch *c, u64 address)
{
	c->word = 0;
	sp_note_faults(c, bpf_probe_read_kernel(&c->word, SP_WORD_SIZE, address), false);
	return c->word;
}

/* 0 for high memory and for devices. */
sp_inline u64 sp_linear_address(struct sp_scratch *c, u64 physical)
{
	u64 offset = physical - *sp_word(c, SP_WORD_LINEAR_PHYSICAL);

	return (*sp_word(c, SP_WORD_LINEAR_START) + offset) &
	       sp_below_mask(offset, *sp_word(c, SP_WORD_LINEAR_SIZE));
}

sp_traceable_inline u64 sp_top_table(struct sp_scratch *c)
{
	return sp_word_at(c, sp_word_at(c, bpf_get_current_task() + SP_MM_AT) + SP_PGD_AT);
}

#if SP_WORD_SIZE == 4

#define SP_PAGE_SIZE 4096
#define SP_ENTRY_KIND 3
#define SP_TABLE 1
/* The kernel keeps its own entries before those that the processor reads. */
#define SP_OWN_ENTRIES 2048
#define SP_VALID 1
#define SP_USER (1 << 8)
#define SP_NO_ACCESS (1 << 11)

/* Where the kernel sees that byte of the current process, or 0. */
sp_inline u64 sp_find_page(struct sp_scratch *c, u64 address)
{
	u64 entry = sp_word_at(c, sp_top_table(c) + ((u32)address >> 20) * 4);
	u64 at = (entry & ~0x3ff) - SP_OWN_ENTRIES + (address >> 12 & 0xff) * 4;

	entry = sp_word_at(c, sp_linear_address(c, at) & sp_mask_if_zero((entry & SP_ENTRY_KIND) ^ SP_TABLE));
	return sp_linear_address(c, (entry & -SP_PAGE_SIZE) | (address & (SP_PAGE_SIZE - 1))) &
	       sp_mask_if_zero((entry & (SP_VALID | SP_USER | SP_NO_ACCESS)) ^ (SP_VALID | SP_USER));
}

#define SP_FIND_PAGE(address) sp_find_page(c, address)

#else

#define SP_PAGE_SIZE (1ULL << *sp_word(c, SP_WORD_PAGE_BITS))
#define SP_PHYSICAL_BITS 0xffffffffffffULL
#define SP_VALID 1
#define SP_TABLE_OR_PAGE 2
#define SP_USER (1 << 6)

/* Where the kernel sees that byte of the current process, or 0. */
sp_inline u64 sp_find_page(struct sp_scratch *c, u64 address)
{
	u64 page_bits = *sp_word(c, SP_WORD_PAGE_BITS), index_bits = page_bits - 3;
	u64 address_bits = *sp_word(c, SP_WORD_ADDRESS_BITS), table = sp_top_table(c);

	if (address >> address_bits)
		return 0;
	sp_unrolled for (int level = 3; level >= 0; level--) {
		u64 shift = page_bits + level * index_bits, entry, within = (1ULL << shift) - 1;

		if (shift >= address_bits)
			continue;
		entry = sp_word_at(c, table + (address >> shift & ((1ULL << index_bits) - 1)) * 8);
		if (!(entry & SP_VALID))
			return 0;
		if (!level || !(entry & SP_TABLE_OR_PAGE))
			return sp_linear_address(c, (entry & SP_PHYSICAL_BITS & ~within) | (address & within)) &
			       ~sp_mask_if_zero(entry & SP_USER);
		table = sp_linear_address(c, entry & SP_PHYSICAL_BITS & -(1ULL << page_bits));
	}
	return 0;
}

SP_SUBPROGRAM(sp_find_page, a)
#define SP_FIND_PAGE(address) SP_CALL(sp_find_page, address)

#endif

/* It must not cross into another page. */
sp_inline bool sp_read_idle_number(struct sp_scratch *c, u64 size, u64 address)
{
	u64 page_size = SP_PAGE_SIZE, from = SP_FIND_PAGE(address);

	from &= sp_below_mask((address & (page_size - 1)) + size, page_size + 1);
	c->word = 0;
	return sp_has_copied(c, bpf_probe_read_kernel(&c->word, sp_masked(size - 1, 7) + 1, from));
}

/* Copies those of the bytes that are on the page of the first, and returns how many. */
sp_inline u64 sp_copy_from_page(struct sp_scratch *c, char *to, u64 size, u64 address)
{
	u64 page_size = SP_PAGE_SIZE, from = SP_FIND_PAGE(address);

	size = sp_least(size, page_size - (address & (page_size - 1)));
	return size & ~sp_sign_mask(sp_note_faults(c, bpf_probe_read_kernel(to, sp_length_in_range(size), from), false));
}

/* Returns how many of the bytes it could copy. */
sp_inline u64 sp_read_idle_bytes(struct sp_scratch *c, char *to, u64 size, u64 address)
{
	u64 first = sp_copy_from_page(c, to, size, address);

	if (!first || first == size)
		return first;
	return first + sp_copy_from_page(c, to + sp_length_in_range(first), size - first, address + first);
}

/* Returns the length, or a negative number. */
sp_inline s64 sp_read_idle_string(struct sp_scratch *c, char *to, u64 limit, u64 address)
{
	u64 copied = sp_read_idle_bytes(c, to, limit, address);
	s64 length = bpf_probe_read_kernel_str(to, sp_length_in_range(copied) + 1, (u64)to) - 1;

	return length | (sp_mask_if_zero(length ^ copied) & sp_below_mask(copied, limit));
}

#else

#define sp_read_idle_number(c, size, address) false
#define sp_read_idle_bytes(c, to, size, address) 0
#define sp_read_idle_string(c, to, limit, address) (-1)

#endif
#endif
