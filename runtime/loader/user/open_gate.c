#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "loader/user/open_gate.h"
#include "runner/descriptors.h"

struct open_gate create_open_gate(int file)
{
	/* A full queue would let opens pass. */
	int group = fanotify_init(FAN_CLASS_CONTENT | FAN_UNLIMITED_QUEUE | FAN_CLOEXEC | FAN_NONBLOCK,
				  O_RDONLY | O_LARGEFILE | O_CLOEXEC);

	if (group >= 0 && fanotify_mark(group, FAN_MARK_ADD, FAN_OPEN_PERM, file, NULL)) {
		close(group);
		group = -1;
	}
	return (struct open_gate){ .descriptor = group };
}

static void let_pass(const struct open_gate *gate, int opened)
{
	struct fanotify_response response = { opened, FAN_ALLOW };

	(void)!write(gate->descriptor, &response, sizeof(response));
	close(opened);
}

void take_opens(struct open_gate *gate, pid_t exempt)
{
	struct fanotify_event_metadata event;

	while (read(gate->descriptor, &event, sizeof(event)) == sizeof(event)) {
		if (event.pid == exempt)
			let_pass(gate, event.fd);
		else
			add_descriptor(&gate->waiting, &gate->waiting_count, event.fd);
	}
}

void let_opens_pass(struct open_gate *gate)
{
	while (gate->waiting_count)
		let_pass(gate, gate->waiting[--gate->waiting_count]);
}

void destroy_open_gate(struct open_gate *gate)
{
	let_opens_pass(gate);
	close(gate->descriptor);
	free(gate->waiting);
}
