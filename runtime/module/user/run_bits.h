/*
 * Runs share out the bits of a word in a file by reserving device numbers, the one name space that
 * all modules see and that reports a clash quietly. This major is for local use; no device is made.
 */
#ifndef SP_RUN_BITS_H
#define SP_RUN_BITS_H

#include <linux/fs.h>
#include <linux/hash.h>

#define SP_CLAIM_MAJOR 60
#define SP_CLAIM_HASH_BITS 16
/* Each has room for 8 bits of every hash. */
#define SP_TRAP_CLAIMS 0
#define SP_SEMAPHORE_CLAIMS (1 << 19)

/* The number of the first of `count` bits that no other run has, or -1. */
static inline int sp_claim_bit(const struct inode *inode, u32 claims, u32 count, dev_t *claim)
{
	u32 first = claims + hash_ptr(inode, SP_CLAIM_HASH_BITS) * count;

	for (u32 i = 0; i < count; i++) {
		if (!register_chrdev_region(MKDEV(SP_CLAIM_MAJOR, first + i), 1, "stapy")) {
			*claim = MKDEV(SP_CLAIM_MAJOR, first + i);
			return i;
		}
	}
	return -1;
}

static inline void sp_release_bit(dev_t claim)
{
	unregister_chrdev_region(claim, 1);
}

#endif
