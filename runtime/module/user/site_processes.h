/* Which processes a site in a program is for. */
#ifndef SP_SITE_PROCESSES_H
#define SP_SITE_PROCESSES_H

#include <linux/pid.h>

#include "module/sites.h"
#include "module/tasks/target_set.h"
#include "module/user/probed_files.h"
#include "core/session.h"

/* By site: that of process(PID), or NULL. sp_user_site_family holds them. */
extern struct pid **sp_site_processes;

/* Each hit asks, since a child inherits breakpoints and other tracers place them. */
static inline bool sp_fires_here(const struct sp_user_site *site, const struct pid *process)
{
	return sp_is_chosen(process, current) &&
	       (!site->executable ||
		sp_is_probed_file(site->executable - sp_user_objects, sp_executable_of(current->mm)));
}

/* Other processes get no breakpoint, and so pay nothing. */
static inline bool sp_may_fire_in(const struct pid *process, struct mm_struct *mm)
{
	return !(process || sp_session.target) || sp_may_be_chosen(process, mm);
}

#endif
