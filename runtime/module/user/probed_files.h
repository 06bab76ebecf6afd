/*
 * The files of the manifest, as the runner has attached them. When one is replaced by the same
 * build, several inodes have its number: processes go on running the old one.
 */
#ifndef SP_PROBED_FILES_H
#define SP_PROBED_FILES_H

#include <linux/fs.h>
#include <linux/list.h>

#include "module/user/file_contents.h"

struct sp_probed_file {
	u32 number;		/* in the manifest, and in sp_user_objects */
	struct inode *inode;	/* on an overlay, the one beneath it */
	struct file *file;
	struct sp_file_contents contents;
	struct hlist_node by_inode;
	struct list_head link;

	/* These belong to uprobes.c, traps/files.c and semaphores.c. */
	struct user_probe *probes;
	u32 probe_count;
	struct attachment *traps;
	struct guarded *semaphores;
};

/* A family that puts something into each attached file. */
struct sp_file_client {
	/* False after sp_refuse(). Then detach() follows. */
	bool (*attach)(struct sp_probed_file *file);
	/* It may be given a file that attach() has not seen. */
	void (*detach)(struct sp_probed_file *file);
	struct list_head link;
};

/* Shows the client every file, now and until it is removed. False after sp_refuse(). */
bool sp_add_file_client(struct sp_file_client *client);
/* This is safe whether adding it has succeeded, has failed or was never tried. */
void sp_remove_file_client(struct sp_file_client *client);

/* Any handler may ask these. `inode` is only compared, and may be NULL. */
bool sp_is_probed_file(u32 number, const void *inode);
/* Its number, if that is below `limit`; or -1. */
int sp_probed_file_number(const void *inode, u32 limit);

/* For main.c: see SP_ATTACH_FILE and SP_DETACH_FILE. */
bool sp_attach_file(u32 number, u32 descriptor, u64 identity_size, bool *is_new);
bool sp_detach_file(u32 number, u32 descriptor);
void sp_destroy_probed_files(void);

#endif
