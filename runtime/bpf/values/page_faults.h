/*
 * Tells a page that is not resident from a bad address, after a read of user memory has failed.
 * A sleepable program then faults the page in and restarts its handler: see ir/prefetch.py. It
 * sleeps only between attempts, when it holds neither its scratch area nor the lock.
 */
#ifndef SP_BPF_PAGE_FAULTS_H
#define SP_BPF_PAGE_FAULTS_H

#include "bpf/handler.h"
#include "core/memory/page_faults.h"

#define SP_SMALLEST_PAGE 4096
/* Nothing is mapped here, so a fault on it only waits for whoever is changing the mappings. */
#define SP_UNKNOWN_ADDRESS 1

sp_inline bool sp_is_user_fault(struct sp_scratch *c)
{
	u32 reason = sp_fault(c)->reason;

	return c->failure == SP_CATCHABLE &&
	       (reason == SP_USER_READ_FAULT || reason == SP_USER_STRING_FAULT);
}

#if SP_FINDS_ABSENT_PAGES
#include "bpf/stacks/vma_tree.h"

#define SP_VM_READ 0x1
#define SP_VM_PFNMAP 0x400
#define SP_VM_IO 0x4000
#define SP_RWSEM_WRITER_LOCKED 1
#define SP_SEARCHES 3

/* The program itself serves the faults of a userfaultfd, perhaps in this very thread. */
sp_inline bool sp_has_userfaultfd(sp_unused struct sp_scratch *c, sp_unused u64 vma)
{
#ifdef SP_VM_AREA_STRUCT_VM_USERFAULTFD_CTX
	return sp_member_word(c, vma + SP_VM_AREA_STRUCT_VM_USERFAULTFD_CTX);
#else
	return false;
#endif
}

sp_inline bool sp_mappings_are_changing(struct sp_scratch *c)
{
	return sp_member_word(c, sp_vma_walk_of(c)->mm + SP_MM_STRUCT_MMAP_LOCK) & SP_RWSEM_WRITER_LOCKED;
}

SP_SUBPROGRAM(sp_vma_at, a)

/* Tells whether the error stands, and is due to a page that is not resident. */
sp_inline s64 sp_find_absent_page(struct sp_scratch *c)
{
	u64 address = sp_untagged(sp_fault(c)->number), vma = 0;

	/* A read is shorter than a page, so if it starts well it has failed on the next. */
	if (sp_has_copied(c, bpf_probe_read_user(&c->word, 1, address)))
		address = (address | (SP_SMALLEST_PAGE - 1)) + 1;
	if (address < SP_SMALLEST_PAGE)
		return false;
	c->absent_address = 0;
	/* A search that meets a writer may miss a mapping that is there. */
	sp_rolled for (int i = 0; i < SP_SEARCHES && !(vma = SP_CALL(sp_vma_at, address)); i++)
		if (sp_mappings_are_changing(c))
			c->absent_address = SP_UNKNOWN_ADDRESS;
	if (vma) {
		if ((sp_member_word(c, vma + SP_VM_AREA_STRUCT_VM_FLAGS) &
		     (SP_VM_READ | SP_VM_PFNMAP | SP_VM_IO)) != SP_VM_READ)
			return false;
		c->absent_address = sp_has_userfaultfd(c, vma) ? 0 : address;
	} else if (!c->absent_address) {
		return false;
	}
	if (c->may_restart)
		c->failure = SP_RESTARTING;
	return !c->may_restart;
}

SP_SUBPROGRAM(sp_find_absent_page)
#define sp_lacks_page(c) SP_CALL(sp_find_absent_page)
#else
/* Without the process's mappings, only a null pointer is known to be bad. */
#define sp_lacks_page(c) ((u64)sp_fault(c)->number >= SP_SMALLEST_PAGE)
#endif

/* Gives the error its cause, or turns it into a restart. True if it stands for want of a page. */
sp_inline bool sp_examine_fault(struct sp_scratch *c)
{
	if (!sp_is_user_fault(c) || !sp_lacks_page(c))
		return false;
	sp_fault(c)->reason += SP_ABSENT_READ_FAULT - SP_USER_READ_FAULT;
	return true;
}

/* For code that may have read user memory, and that puts something in place of what it could not. */
sp_inline bool sp_catch_user_fault(struct sp_scratch *c)
{
	if (sp_examine_fault(c))
		c->counts.stand_ins++;
	return sp_catch(c);
}

sp_inline void sp_end_prefetch(struct sp_scratch *c)
{
	c->may_restart = false;
	c->actions_left = *sp_word(c, SP_WORD_MAXACTION);
}

/* What outlives an attempt to run a handler. */
struct sp_hit {
	void *context;
	u64 site;
	u64 may_restart;
	u64 absent_address;
};

/* After the handler's body. If it must run again, this forgets the attempt. */
sp_inline bool sp_must_restart(struct sp_scratch *c, struct sp_hit *hit)
{
	bool may_restart = c->may_restart;

	c->may_restart = false;
	if (sp_likely(!c->failure))
		return false;
	/* A prefetch changes no global, so one of its loops may not end. The handler runs without it. */
	if (c->failure == SP_FATAL && may_restart)
		c->absent_address = 0;
	else if (c->failure != SP_RESTARTING)
		return false;
	hit->absent_address = c->absent_address;
	c->failure = SP_OK;
	c->staged = 0;
	c->staged_records = 0;
	return true;
}

/* False if another attempt must not ask for a restart, since it would stop at the same page. */
sp_inline bool sp_fault_in(u64 address)
{
	char byte;

	return !bpf_copy_from_user(&byte, 1, address) || address == SP_UNKNOWN_ADDRESS;
}

#define SP_RESTART (-1)

/* Defines handler##_restartably(). Unlike a loop, bpf_loop() has the handler verified only once. */
#define SP_RESTARTABLE(handler)									\
	static long handler##_attempt(u64 number, struct sp_hit *hit)				\
	{											\
		if (handler(hit->context, hit->site, hit) != SP_RESTART)			\
			return 1;								\
		hit->may_restart = sp_fault_in(hit->absent_address) &&				\
				   (u32)number + 1 < SP_MOST_RESTARTS;				\
		return 0;									\
	}											\
	sp_traceable_inline int handler##_restartably(void *context, u64 site)			\
	{											\
		struct sp_hit hit = { context, site, .may_restart = true };			\
												\
		bpf_loop(SP_MOST_RESTARTS + 1, handler##_attempt, &hit, 0);			\
		return 0;									\
	}

#endif
