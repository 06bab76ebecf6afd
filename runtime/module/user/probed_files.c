#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "module/user/probed_files.h"
#include "core/session.h"

#define HASH_BITS_OF_INODE 8

/* Only commands change these, and they come one at a time. */
static DEFINE_HASHTABLE(by_inode, HASH_BITS_OF_INODE);
static LIST_HEAD(attached);
static LIST_HEAD(clients);
/* A handler may still be looking at one of these, so they stay until the module goes. */
static LIST_HEAD(detached);

#define for_each_with_inode(each, wanted)						\
	hash_for_each_possible_rcu_notrace(by_inode, each, by_inode, (unsigned long)(wanted))	\
		if ((each)->inode == (wanted))

static struct sp_probed_file *find(u32 number, const void *inode)
{
	struct sp_probed_file *file;

	for_each_with_inode(file, inode)
		if (file->number == number)
			return file;
	return NULL;
}

bool sp_is_probed_file(u32 number, const void *inode)
{
	return find(number, inode);
}

int sp_probed_file_number(const void *inode, u32 limit)
{
	struct sp_probed_file *file;

	for_each_with_inode(file, inode)
		if (file->number < limit)
			return file->number;
	return -1;
}

bool sp_add_file_client(struct sp_file_client *client)
{
	struct sp_probed_file *file;

	list_add_tail(&client->link, &clients);
	list_for_each_entry(file, &attached, link)
		if (!client->attach(file))
			return false;
	return true;
}

void sp_remove_file_client(struct sp_file_client *client)
{
	struct sp_probed_file *file;

	if (!client->link.next)
		return;
	list_del(&client->link);
	list_for_each_entry(file, &attached, link)
		client->detach(file);
}

static void detach(struct sp_probed_file *file)
{
	struct sp_file_client *client;

	list_for_each_entry_reverse(client, &clients, link)
		client->detach(file);
	hash_del_rcu(&file->by_inode);
	list_move(&file->link, &detached);
	sp_forget_contents(&file->contents);
	fput(file->file);
}

static bool attach(u32 number, struct file *opened, struct inode *inode, u64 identity_size)
{
	struct sp_probed_file *file = kzalloc(sizeof(*file), GFP_KERNEL);
	struct sp_file_client *client;

	if (!file || !sp_note_contents(&file->contents, opened, inode, identity_size)) {
		kfree(file);
		return sp_refuse(ENOMEM, "cannot keep a probed file");
	}
	file->number = number;
	file->inode = inode;
	file->file = get_file(opened);
	list_add_tail(&file->link, &attached);
	hash_add_rcu(by_inode, &file->by_inode, (unsigned long)inode);
	list_for_each_entry(client, &clients, link) {
		if (!client->attach(file)) {
			detach(file);
			return false;
		}
	}
	return true;
}

static struct file *file_of(u32 descriptor)
{
	struct file *opened = fget(descriptor);

	if (!opened)
		sp_refuse(EBADF, "the runner did not open a probed file");
	return opened;
}

bool sp_attach_file(u32 number, u32 descriptor, u64 identity_size, bool *is_new)
{
	struct file *opened = file_of(descriptor);
	struct sp_probed_file *known;
	struct inode *inode;
	bool is_attached;

	if (!opened)
		return false;
	inode = d_real_inode(opened->f_path.dentry);
	known = find(number, inode);
	*is_new = !known || !sp_review_contents(&known->contents);
	if (known && *is_new)
		detach(known);
	is_attached = !*is_new || attach(number, opened, inode, identity_size);
	fput(opened);
	return is_attached;
}

bool sp_detach_file(u32 number, u32 descriptor)
{
	struct file *opened = file_of(descriptor);
	struct sp_probed_file *known;

	if (!opened)
		return false;
	known = find(number, d_real_inode(opened->f_path.dentry));
	if (known)
		detach(known);
	fput(opened);
	return true;
}

void sp_destroy_probed_files(void)
{
	struct sp_probed_file *file, *next;

	list_for_each_entry_safe(file, next, &attached, link)
		detach(file);
	list_for_each_entry_safe(file, next, &detached, link)
		kfree(file);
}
