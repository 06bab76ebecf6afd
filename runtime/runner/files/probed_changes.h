/*
 * Follows the probed files through a run. One that is replaced by the same build, in place or by
 * rename, is attached again; another build is detached and reported.
 *
 * This only hears of a change afterwards. Keeping breakpoints out of new contents until then is
 * the back end's job: see module/user/file_contents.h and loader/user/file_guard.h.
 */
#ifndef RUNNER_PROBED_CHANGES_H
#define RUNNER_PROBED_CHANGES_H

#include "core/types.h"

enum file_attachment {
	FILE_WAS_ATTACHED,	/* already, and nothing has been missed */
	FILE_IS_ATTACHED,
	FILE_IS_REFUSED,	/* the back end has said why */
};

/* They are called one at a time, mostly on a thread of their own. */
struct file_backend {
	enum file_attachment (*attach)(u32 number, int descriptor, u64 identity_size);
	/* The file may be detached already. */
	void (*detach)(u32 number, int descriptor);
};

/* Call this before probed_files are attached, so that no change goes unseen. */
void note_probed_files(void);
/* And this once they are attached. */
void follow_probed_files(const struct file_backend *backend);
/* Takes a last look. The back end is not called again. */
void stop_following_files(void);

/* From any thread: the back end has had to take the probes out of a file with that number. */
void review_probed_file(u32 number);

/* For a back end's attach(). */
enum file_attachment refuse_file(u32 number, const char *refusal, int error);

#endif
