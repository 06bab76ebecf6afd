/* The runner's requests: see struct sp_task_request. */
#ifndef SP_BPF_TASK_REQUESTS_H
#define SP_BPF_TASK_REQUESTS_H

#include "bpf/tasks/target_set.h"

SP_MAP(sp_request, SP_ARRAY, 4, sizeof(struct sp_task_request), 1);

/* NULL if another task is being renamed. */
sp_inline struct sp_task_request *sp_take_request(void)
{
	struct sp_task_request *request = sp_entry_of(&sp_request, 0);

	if (!request || request->thread != (u32)bpf_get_current_pid_tgid())
		return NULL;
	request->was_served = true;
	return request;
}

#endif
