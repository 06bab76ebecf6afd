/*
 * A uprobe is an offset in an inode. The kernel puts its breakpoint into every new mapping of that
 * inode, whatever has been written there since. A guard closes the uprobes of a file when somebody
 * opens it for writing, and nobody can run the new contents until it has: see guard_process.c.
 *
 * Hold lock_guards() from before guard_file() until the probes are added, and whenever a guard is
 * used later, since it may end at any other time. A thread may take the lock more than once.
 */
#ifndef LOADER_FILE_GUARD_H
#define LOADER_FILE_GUARD_H

void lock_guards(void);
void unlock_guards(void);

/*
 * Read or check the file only after this. The descriptor remains the caller's.
 *
 * When the file is about to change, a thread of the guards' own takes the lock, closes the probes
 * and calls before_change(). The guard is gone once that returns.
 */
struct file_guard *guard_file(int descriptor, void (*before_change)(void *data), void *data);

/* `probe` is what attach() returned. It is returned again, and -1 is passed on with its errno. */
int guard_probe(struct file_guard *guard, int probe);

/* Closes its probes, and calls nothing. */
void end_guard(struct file_guard *guard);

#endif
