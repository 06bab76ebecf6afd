#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "runner/descriptors.h"
#include "runner/main_thread_calls.h"
#include "runner/files/file_identity.h"
#include "runner/files/file_use.h"
#include "runner/files/probed_changes.h"
#include "runner/files/probed_file.h"
#include "runner/report.h"

/* inotify does not see a changed link or mount along the path, nor what another machine writes. */
#define POLL_MS 1000

/* An inode that is, or once was, at the file's path. */
struct version {
	int descriptor;
	int watch;
	struct stat status;	/* at the last look */
	bool is_due;		/* it has changed since it was last identified */
	u64 changed_ms;
	bool is_attached;
	bool is_reported;
	struct version *older;
};

struct followed {
	u32 number;
	const struct manifest_item *item;
	struct version *versions;
	struct stat at_path;
	int directory_watch;
	bool has_news;
	atomic_bool has_lost_probes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct file_backend *backend;
static struct followed *files;
static int notifications = -1, wakeups = -1;

#define for_each_file(file) \
	for (struct followed *file = files; file < files + manifest.files.count; file++)

static u64 now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

static int watch(int descriptor, u32 events)
{
	return inotify_add_watch(notifications, path_of_descriptor(descriptor).text, events);
}

static void watch_directory(struct followed *file)
{
	char path[PATH_MAX];
	int directory;

	snprintf(path, sizeof(path), "%s", file->item->value);
	directory = open_on_target(dirname(path), O_PATH);
	file->directory_watch = watch(directory, IN_CREATE | IN_MOVED_TO);
	close(directory);
}

static struct version *add_version(struct followed *file, int descriptor)
{
	struct version *version = grow(NULL, sizeof(*version));

	leave_atime_alone(descriptor);
	*version = (struct version){
		.descriptor = descriptor,
		.watch = watch(descriptor, IN_CLOSE_WRITE | IN_ATTRIB),
		.older = file->versions,
	};
	return file->versions = version;
}

static struct stat status_at_path(const struct followed *file)
{
	int found = open_on_target(file->item->value, O_PATH);
	struct stat status = { 0 };

	fstat(found, &status);
	close(found);
	return status;
}

static void look_at_path(struct followed *file)
{
	struct stat status = status_at_path(file);
	int descriptor;

	if (is_same_version(&file->at_path, &status))
		return;
	file->at_path = status;
	watch_directory(file);
	for (struct version *version = file->versions; version; version = version->older)
		if (is_same_inode(&version->status, &status))
			return;
	descriptor = S_ISREG(status.st_mode) ? open_on_target(file->item->value, O_RDONLY) : -1;
	if (descriptor >= 0)
		add_version(file, descriptor);
}

static void report_other_build(const struct followed *file, const struct file_identity *found)
{
	report_warning("%s has been replaced by another build (%s%s), %s; "
		       "start the script again to translate it for that one", file->item->value,
		       *found->build_id ? "build-id " : "without a build-id", found->build_id,
		       file->item->is_optional ? "where backtraces will end" : "which is not probed");
}

enum file_attachment refuse_file(u32 number, const char *refusal, int error)
{
	report_warning("%s has changed, and cannot be probed again: %s%s%s; "
		       "build the script and start it again",
		       manifest.files.items[number].value, refusal, error ? ": " : "",
		       error ? strerror(error) : "");
	return FILE_IS_REFUSED;
}

static void attach(struct followed *file, struct version *version, u64 identity_size)
{
	enum file_attachment outcome = backend->attach(file->number, version->descriptor, identity_size);

	version->is_attached = true;
	if (outcome == FILE_IS_ATTACHED && !file->item->is_optional &&
	    (may_have_been_read(version->descriptor) || is_mapped_elsewhere(version->descriptor)))
		report_warning("%s has changed, and is probed again; it may have run before the probes "
			       "were back, and such hits are missing", file->item->value);
}

static void detach(struct followed *file, struct version *version)
{
	if (version->is_attached)
		backend->detach(file->number, version->descriptor);
	version->is_attached = false;
}

static bool has_changed(struct version *version)
{
	struct stat before = version->status;

	fstat(version->descriptor, &version->status);
	return !is_same_version(&before, &version->status);
}

static void make_due(struct version *version)
{
	version->is_due = true;
	version->changed_ms = now_ms();
}

/* A half-written file is no build at all. One that has just been created has no writer yet. */
static bool is_being_written(const struct version *version)
{
	return !version->status.st_size || is_open_for_writing(version->descriptor);
}

static void review_version(struct followed *file, struct version *version)
{
	struct file_identity found;

	if (has_changed(version))
		make_due(version);
	/* A file may also be kept open for writing, and be left as it is. */
	if (!version->is_due || (now_ms() - version->changed_ms < POLL_MS && is_being_written(version)))
		return;
	found = identify_file(version->descriptor, file->item);
	if (has_changed(version)) {
		make_due(version);
	} else if (found.is_wanted) {
		version->is_due = version->is_reported = false;
		attach(file, version, found.size);
	} else if (!is_open_for_writing(version->descriptor)) {
		if (!version->is_reported &&
		    (version->is_attached || is_same_inode(&version->status, &file->at_path)))
			report_other_build(file, &found);
		version->is_due = false;
		version->is_reported = true;
		detach(file, version);
	}
}

static bool is_obsolete(const struct followed *file, const struct version *version)
{
	if (is_same_inode(&version->status, &file->at_path) ||
	    version->descriptor == probed_files[file->number])
		return false;
	return !version->is_attached ||
	       (!version->status.st_nlink && !is_mapped_elsewhere(version->descriptor));
}

/* Otherwise each replacement would keep its disk space and its probes to the end of the run. */
static void drop_obsolete(struct followed *file)
{
	for (struct version **link = &file->versions, *version; (version = *link);) {
		if (!is_obsolete(file, version)) {
			link = &version->older;
			continue;
		}
		*link = version->older;
		detach(file, version);
		close(version->descriptor);
		free(version);
	}
}

/* Tells whether it is waiting for a writer. */
static bool review(struct followed *file)
{
	bool has_lost_probes = atomic_exchange(&file->has_lost_probes, false), is_waiting = false;
	const struct version *newest = file->versions;

	look_at_path(file);
	for (struct version *version = file->versions; version; version = version->older) {
		if (has_lost_probes && version->is_attached)
			make_due(version);
		review_version(file, version);
		is_waiting |= version->is_due;
	}
	if (file->versions != newest)
		drop_obsolete(file);
	return is_waiting;
}

static bool concerns(const struct inotify_event *event, const struct followed *file)
{
	const char *slash = strrchr(file->item->value, '/');

	if (event->wd == file->directory_watch && event->len)
		return !strcmp(event->name, slash ? slash + 1 : file->item->value);
	for (const struct version *version = file->versions; version; version = version->older)
		if (event->wd == version->watch)
			return true;
	return false;
}

/* Tells whether any was about a probed file. */
static bool take_notifications(void)
{
	char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t size = read(notifications, events, sizeof(events));
	const struct inotify_event *event;
	bool is_news = false;

	for (ssize_t at = 0; at < size; at += sizeof(*event) + event->len) {
		event = (const void *)(events + at);
		for_each_file(file)
			if (concerns(event, file))
				is_news = file->has_news = true;
	}
	return is_news;
}

static void *follow(sp_unused void *nothing)
{
	struct pollfd waited[] = { { notifications, POLLIN, 0 }, { wakeups, POLLIN, 0 } };
	u64 polled_ms = 0;
	int retry_ms = 1;

	for (pthread_mutex_lock(&lock); backend; pthread_mutex_lock(&lock)) {
		bool polls = now_ms() - polled_ms >= POLL_MS, is_waiting = false;
		eventfd_t count;

		/* A writer still counts as one for a moment after IN_CLOSE_WRITE. */
		if (take_notifications())
			retry_ms = 1;
		eventfd_read(wakeups, &count);
		if (polls)
			polled_ms = now_ms();
		for_each_file(file) {
			if (polls || file->has_news || file->has_lost_probes)
				file->has_news = review(file);
			is_waiting |= file->has_news;
		}
		pthread_mutex_unlock(&lock);
		poll(waited, 2, is_waiting ? retry_ms : POLL_MS);
		retry_ms = 2 * retry_ms < POLL_MS ? 2 * retry_ms : POLL_MS;
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

void note_probed_files(void)
{
	if (!manifest.files.count)
		return;
	notifications = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	wakeups = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	files = grow(NULL, manifest.files.count * sizeof(*files));
	for_each_file(file) {
		u32 number = file - files;
		struct stat status;

		*file = (struct followed){ .number = number, .item = &manifest.files.items[number] };
		file->at_path = status_at_path(file);
		watch_directory(file);
		if (!fstat(probed_files[number], &status) && S_ISREG(status.st_mode)) {
			add_version(file, probed_files[number])->status = status;
			file->versions->is_attached = true;
			/* It may have changed since it was opened. */
			file->versions->is_due = !identify_file(probed_files[number], file->item).is_wanted;
		}
	}
}

void follow_probed_files(const struct file_backend *file_backend)
{
	backend = file_backend;
	if (files)
		start_thread(follow, NULL);
}

void stop_following_files(void)
{
	pthread_mutex_lock(&lock);
	for_each_file(file)
		review(file);
	backend = NULL;
	pthread_mutex_unlock(&lock);
}

void review_probed_file(u32 number)
{
	files[number].has_lost_probes = true;
	eventfd_write(wakeups, 1);
}
