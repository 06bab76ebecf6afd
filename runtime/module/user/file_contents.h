/*
 * A uprobe is an offset in an inode. The kernel puts its breakpoint into every new mapping of that
 * inode, whatever has been written there since. So each uprobe's filter asks here, as the file is
 * being mapped, whether it is still what the runner checked. Nothing holds up a writer, and nothing
 * depends on the runner being awake.
 */
#ifndef SP_FILE_CONTENTS_H
#define SP_FILE_CONTENTS_H

#include <linux/fs.h>
#include <linux/mutex.h>

struct sp_file_contents {
	struct file *file;
	struct inode *inode;
	struct mutex lock;
	u32 *hashes;		/* by page: of those that identify the build, and those with probes */
	pgoff_t page_count;

	/* The last comparison. */
	bool is_same;
	bool is_settled;	/* any later write changes the inode's ctime */
	struct timespec64 ctime;
	pid_t compared_for;
	unsigned long compared_at;

	bool was_doubted;	/* a mapping went without breakpoints, for want of a cached page */
};

/* The first `identity_size` bytes tell this build from any other. False for lack of memory. */
bool sp_note_contents(struct sp_file_contents *contents, struct file *file, struct inode *inode,
		      u64 identity_size);
/* Call this before placing a uprobe there. */
void sp_note_instruction(struct sp_file_contents *contents, loff_t offset);
void sp_forget_contents(struct sp_file_contents *contents);

/* For a uprobe's filter. It may sleep, but does not read from the disk. */
bool sp_contents_are_same(struct sp_file_contents *contents);
/* For a command. False if the probes must be placed anew. */
bool sp_review_contents(struct sp_file_contents *contents);

#endif
